// Records and polls the events that show when a stream has finished with a block.
#include "csrc/memory/pending_frees.h"

#include <algorithm>

namespace npu {
namespace {

bool can_record_events(Stream stream) {
  return !stream.device().is_capturing() && !stream.is_recording_graph();
}

}  // namespace

std::vector<Device*> PendingFrees::devices() const {
  std::vector<Device*> found;
  for (const StreamFrees& frees : streams_) {
    Device* device = &frees.stream.device();
    if (!frees.entries.empty() && std::ranges::count(found, device) == 0) found.push_back(device);
  }
  return found;
}

void PendingFrees::add(Block* block, Stream stream) {
  const auto known = std::ranges::find(streams_, stream, &StreamFrees::stream);
  StreamFrees& frees =
      known != streams_.end() ? *known : streams_.emplace_back(StreamFrees{stream});
  Entry& entry = frees.entries.emplace_back(Entry{block});
  ++size_;
  if (can_record_events(stream)) record(frees, entry);
}

void PendingFrees::record(StreamFrees& frees, Entry& entry) {
  if (frees.spare_events.empty()) frees.spare_events.emplace_back(Event::Kind::kUntraced);
  frees.spare_events.back().record(frees.stream);
  entry.event = std::move(frees.spare_events.back());
  frees.spare_events.pop_back();
}

void PendingFrees::collect(c10::function_ref<void(Block*)> passed) {
  for (StreamFrees& frees : streams_) {
    auto& entries = frees.entries;
    if (entries.empty() || !can_record_events(frees.stream)) continue;
    for (auto entry = entries.begin(); entry != entries.end() && !entry->event; ++entry)
      record(frees, *entry);
    while (!entries.empty() && entries.front().event && entries.front().event->is_complete()) {
      Entry done = std::move(entries.front());
      entries.pop_front();
      --size_;
      frees.spare_events.push_back(std::move(*done.event));
      passed(done.block);
    }
  }
}

}  // namespace npu
