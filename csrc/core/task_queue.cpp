// The task queue's worker thread and its counters.
#include "csrc/core/task_queue.h"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace npu {

void TaskQueue::Counter::set(uint64_t value) {
  value_.store(value);
  if (value < wanted_.load()) return;
  const std::lock_guard lock(mutex_);
  wanted_ = UINT64_MAX;
  reached_.notify_all();
}

// Yielding keeps a short wait short without taking a core from a thread that has work.
bool TaskQueue::Counter::wait_for(uint64_t target, Timeout timeout) {
  if (value() >= target) return true;
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + std::chrono::microseconds(100); Clock::now() < end;) {
    std::this_thread::yield();
    if (value() >= target) return true;
  }
  std::unique_lock lock(mutex_);
  const auto is_reached = [&] {
    wanted_ = std::min(wanted_.load(), target);
    return value_.load() >= target;
  };
  if (timeout) return reached_.wait_for(lock, *timeout, is_reached);
  reached_.wait(lock, is_reached);
  return true;
}

void TaskQueue::run_guarded(const auto& action) noexcept {
  try {
    action();
  } catch (...) {
    on_failure_(*this);
  }
}

TaskQueue::TaskQueue(std::function<void()> prepare, FailureHandler on_failure)
    : on_failure_(std::move(on_failure)) {
  std::thread([this, prepare = std::move(prepare)] {
    pthread_setname_np(pthread_self(), "npu-queue");
    run_guarded(prepare);
    for (Ticket ticket = 0;;) {
      pushed_.wait_for(ticket + 1);
      for (const Ticket last = pushed_.value(); ticket < last; done_.set(++ticket)) {
        Slot& slot = slots_[ticket % kCapacity];
        run_guarded([&] { slot.run(slot.task.data()); });
      }
    }
  }).detach();
}

TaskQueue::Ticket TaskQueue::push(void (*run)(void*), const void* task, size_t bytes) {
  const std::lock_guard lock(push_mutex_);
  if (last_ == full_at_) [[unlikely]] {
    if (last_ - done_.value() == kCapacity) done_.wait_for(last_ - kCapacity / 2);
    full_at_ = done_.value() + kCapacity;
  }
  Slot& slot = slots_[last_ % kCapacity];
  slot.run = run;
  std::memcpy(slot.task.data(), task, bytes);
  pushed_.set(++last_);
  return last_;
}

}  // namespace npu
