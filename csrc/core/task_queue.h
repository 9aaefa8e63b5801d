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

// A thread that makes the calls which put work on a device's streams, in the order in which they
// were pushed, so that their cost on the host overlaps the caller's next operator.
class TaskQueue {
 public:
  // A ticket is a task's place in the queue. Ticket 0 is always done.
  using Ticket = uint64_t;
  using Patience = std::optional<std::chrono::milliseconds>;

  using FailureHandler = std::function<void(const TaskQueue&)>;

  // `prepare` runs first on the new thread. `on_failure` runs there too, within the handler of a
  // task's exception. The queue must live for ever.
  TaskQueue(std::function<void()> prepare, FailureHandler on_failure);

  // Only the first `bytes` of the task are copied.
  template <class Task>
  Ticket push(const Task& task, size_t bytes = sizeof(Task)) {
    static_assert(std::is_trivially_copyable_v<Task> && sizeof(Task) <= sizeof(Slot::task));
    return push([](void* stored) { (*static_cast<Task*>(stored))(); }, &task, bytes);
  }

  bool is_done(Ticket ticket) const { return done_.value() >= ticket; }
  Ticket last_ticket() const { return pushed_.value(); }

  // False if the patience ran out.
  bool wait_for(Ticket ticket, Patience patience = {}) { return done_.wait_for(ticket, patience); }

  // A push to a full queue blocks, and cannot be interrupted. A caller that can be interrupted
  // waits earlier, until the queue is half empty.
  bool is_nearly_full() {
    if (last_ticket() < roomy_until_.load(std::memory_order_relaxed)) return false;
    roomy_until_ = done_.value() + kCapacity * 3 / 4;
    return last_ticket() >= roomy_until_;
  }
  Ticket ticket_at_half() const { return last_ticket() - kCapacity / 2; }

 private:
  class alignas(64) Counter {
   public:
    uint64_t value() const { return value_.load(std::memory_order_acquire); }
    void set(uint64_t value);
    bool wait_for(uint64_t target, Patience patience = {});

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
  void attempt(const auto& action) noexcept;

  std::array<Slot, kCapacity> slots_;
  std::mutex push_mutex_;
  Ticket last_ = 0;
  Ticket room_until_ = kCapacity;
  std::atomic<Ticket> roomy_until_ = 0;
  Counter pushed_;
  Counter done_;
  FailureHandler on_failure_;
};

// Stands for the moment at which CANN receives a task. With no queue, it already has.
struct Submission {
  bool is_issued() const { return queue == nullptr || queue->is_done(ticket); }

  TaskQueue* queue = nullptr;
  TaskQueue::Ticket ticket = 0;
};

}  // namespace npu
