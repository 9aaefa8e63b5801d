// Records the events that bound a stream's backlog, and waits for them.
#include "csrc/stream/backlog.h"

#include "csrc/stream/event.h"

namespace npu {

void Backlog::mark_and_wait(Stream stream) {
  std::unique_lock lock(mutex_);
  const auto oldest = marks_.size() == kMarks ? marks_.front() : nullptr;
  lock.unlock();
  if (oldest && !oldest->is_complete())
    Wait("A launch", Wait::kNoLimit, stream.device()).until([&] { return oldest->is_complete(); });

  const auto mark = oldest ? oldest : std::make_shared<Event>(Event::Kind::kUntraced);
  mark->record(stream);
  lock.lock();
  if (marks_.size() == kMarks) marks_.pop_front();
  marks_.push_back(mark);
  unmarked_ = 0;
}

}  // namespace npu
