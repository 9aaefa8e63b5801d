// Bounds the work in flight on a stream that has no task queue.
//
// A launch on a full stream blocks inside CANN, where Ctrl-C cannot interrupt it. So we record an
// event every few hundred tasks, and a launch first waits for the oldest of those events.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

namespace npu {

class Event;
class Stream;

class Backlog {
 public:
  // Racing threads may lose an increment. The limit is far enough below CANN's to allow for that.
  void count_task() {
    unmarked_.store(unmarked_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  bool needs_mark() const { return unmarked_.load(std::memory_order_relaxed) >= kTasksPerMark; }
  void mark_and_wait(Stream stream);

 private:
  // CANN's streams hold 2048 tasks.
  static constexpr uint32_t kTasksPerMark = 256;
  static constexpr size_t kMarks = 6;

  std::atomic<uint32_t> unmarked_ = 0;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Event>> marks_;
};

}  // namespace npu
