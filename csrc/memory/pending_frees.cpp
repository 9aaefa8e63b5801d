#include "csrc/memory/pending_frees.h"

#include <algorithm>

namespace npu {
namespace {

bool takes_events(Stream stream) {
  return !stream.device().is_capturing() && !stream.feeds_graph();
}

}  // namespace

std::vector<Device*> PendingFrees::devices() const {
  std::vector<Device*> found;
  for (const Lane& lane : lanes_) {
    Device* device = &lane.stream.device();
    if (!lane.entries.empty() && std::ranges::count(found, device) == 0) found.push_back(device);
  }
  return found;
}

void PendingFrees::add(Block* block, Stream stream) {
  const auto known = std::ranges::find(lanes_, stream, &Lane::stream);
  Lane& lane = known != lanes_.end() ? *known : lanes_.emplace_back(Lane{stream});
  Entry& entry = lane.entries.emplace_back(Entry{block});
  ++size_;
  if (takes_events(stream)) record(lane, entry);
}

void PendingFrees::record(Lane& lane, Entry& entry) {
  if (lane.spare_events.empty()) lane.spare_events.emplace_back(Event::Kind::kUntraced);
  lane.spare_events.back().record(lane.stream);
  entry.event = std::move(lane.spare_events.back());
  lane.spare_events.pop_back();
}

void PendingFrees::collect(c10::function_ref<void(Block*)> passed) {
  for (Lane& lane : lanes_) {
    auto& entries = lane.entries;
    if (entries.empty() || !takes_events(lane.stream)) continue;
    for (auto entry = entries.begin(); entry != entries.end() && !entry->event; ++entry)
      record(lane, *entry);
    while (!entries.empty() && entries.front().event && entries.front().event->is_complete()) {
      Entry done = std::move(entries.front());
      entries.pop_front();
      --size_;
      lane.spare_events.push_back(std::move(*done.event));
      passed(done.block);
    }
  }
}

}  // namespace npu
