// Deadlines, and a counter that threads can wait on.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "emulator/runtime/error.h"

namespace emu {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// CANN's timeouts are in milliseconds, and -1 means no timeout.
inline Clock::time_point deadline_after(int32_t timeout) {
  return timeout < 0 ? kNever : Clock::now() + std::chrono::milliseconds(timeout);
}

// The same for an argument of CANN's functions, which take neither 0 nor less than -1.
inline Clock::time_point checked_deadline(int32_t timeout) {
  if (timeout < -1 || timeout == 0) fail(ACL_ERROR_RT_PARAM_INVALID, "timeout is ", timeout, " ms");
  return deadline_after(timeout);
}

// A counter that only increases. A waiting thread first yields for a short while, because waking a
// sleeping thread costs as much as many small kernels. Then it sleeps, to free its core.
class alignas(64) Progress {
 public:
  uint64_t value() const { return value_.load(std::memory_order_acquire); }

  void advance_to(uint64_t value) {
    value_.store(value);
    if (value < earliest_wanted_.load()) return;
    const std::lock_guard lock(mutex_);
    earliest_wanted_ = UINT64_MAX;
    reached_.notify_all();
  }

  // Returns false if the deadline passes first.
  bool wait_for(uint64_t target, Clock::time_point deadline = kNever) {
    if (value() >= target) return true;
    const auto spin_until = std::min(deadline, Clock::now() + std::chrono::microseconds(100));
    while (Clock::now() < spin_until) {
      std::this_thread::yield();
      if (value() >= target) return true;
    }
    std::unique_lock lock(mutex_);
    const auto reached = [&] {
      earliest_wanted_ = std::min(earliest_wanted_.load(), target);
      return value_.load() >= target;
    };
    if (deadline != kNever) return reached_.wait_until(lock, deadline, reached);
    reached_.wait(lock, reached);
    return true;
  }

 private:
  std::atomic<uint64_t> value_ = 0;
  std::atomic<uint64_t> earliest_wanted_ = UINT64_MAX;
  std::mutex mutex_;
  std::condition_variable reached_;
};

}  // namespace emu
