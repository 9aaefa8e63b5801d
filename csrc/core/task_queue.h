// The task queue, which moves the host cost of launching to a background thread.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <mutex>
#include <optional>
#include <type_traits>

namespace npu {

// A ring buffer and a thread that runs its tasks in order. The tasks are the CANN calls that put
// work on a device's streams, so their host time overlaps with the caller's next operator.
class TaskQueue {
 public:
  // A ticket is a task's sequence number. Ticket 0 is always done.
  using Ticket = uint64_t;
  using Timeout = std::optional<std::chrono::milliseconds>;

  using FailureHandler = std::function<void(const TaskQueue&)>;

  // `prepare` runs first on the new thread. `on_failure` runs there too, inside the catch block for
  // a task's exception. The queue must never be destroyed.
  TaskQueue(std::function<void()> prepare, FailureHandler on_failure);

  // Only the first `bytes` of the task are copied.
  template <class Task>
  Ticket push(const Task& task, size_t bytes = sizeof(Task)) {
    static_assert(std::is_trivially_copyable_v<Task> && sizeof(Task) <= sizeof(Slot::task));
    return push([](void* stored) { (*static_cast<Task*>(stored))(); }, &task, bytes);
  }

  bool is_done(Ticket ticket) const { return done_.value() >= ticket; }
  Ticket last_ticket() const { return pushed_.value(); }

  // Returns false on timeout.
  bool wait_for(Ticket ticket, Timeout timeout = {}) { return done_.wait_for(ticket, timeout); }

  // A push to a full queue blocks and cannot be interrupted. To stay interruptible, a caller checks
  // this first, and if it is true waits for ticket_at_half().
  bool is_nearly_full() {
    if (last_ticket() < nearly_full_at_.load(std::memory_order_relaxed)) return false;
    nearly_full_at_ = done_.value() + kCapacity * 3 / 4;
    return last_ticket() >= nearly_full_at_;
  }
  Ticket ticket_at_half() const { return last_ticket() - kCapacity / 2; }

 private:
  class alignas(64) Counter {
   public:
    uint64_t value() const { return value_.load(std::memory_order_acquire); }
    void set(uint64_t value);
    bool wait_for(uint64_t target, Timeout timeout = {});

   private:
    std::atomic<uint64_t> value_ = 0;
    std::atomic<uint64_t> wanted_ = UINT64_MAX;  // the lowest target of a sleeping thread
    std::mutex mutex_;
    std::condition_variable reached_;
  };

  struct alignas(64) Slot {
    void (*run)(void* task);
    alignas(8) std::array<char, 632> task;
  };

  static constexpr uint64_t kCapacity = 2048;

  Ticket push(void (*run)(void*), const void* task, size_t bytes);
  void run_guarded(const auto& action) noexcept;

  std::array<Slot, kCapacity> slots_;
  std::mutex push_mutex_;
  Ticket last_ = 0;
  Ticket full_at_ = kCapacity;
  std::atomic<Ticket> nearly_full_at_ = 0;
  Counter pushed_;
  Counter done_;
  FailureHandler on_failure_;
};

// Identifies a submitted task, so that one can wait until CANN has received it. Without a queue,
// CANN already has.
struct Submission {
  bool is_issued() const { return queue == nullptr || queue->is_done(ticket); }

  TaskQueue* queue = nullptr;
  TaskQueue::Ticket ticket = 0;
};

}  // namespace npu
