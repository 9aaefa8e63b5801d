#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "abi/acl_runtime_types.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/progress.h"
#include "emulator/runtime/services.h"

namespace emu {

class Device;

// The failure of a task. The stream carries on, and only a wait for that same stream reports the
// failure, once. Events and the streams that wait for them learn nothing of it.
struct Fault {
  aclError code;
  std::string message;
  uint64_t position;
};

// What a task throws when it has waited too long. Any other exception counts as a kernel's fault.
struct TimeLimit : Error {
  using Error::Error;
};

// A task that only waits. A graph asks it first, and meanwhile runs its other streams.
class Gate final : public Task {
 public:
  explicit Gate(std::function<bool()> is_open) : is_open(std::move(is_open)) {}
  const char* name() const override { return "EVENT_WAIT"; }
  void run() override;

  std::function<bool()> is_open;
};

// From aclrtSetOpExecuteTimeOut. It is in a card's time, which says nothing about how long a CPU
// may take, so only a kernel that was made to hang meets it.
inline std::atomic<std::chrono::microseconds> operator_time_limit{std::chrono::seconds(1091)};
// From aclrtSetOpWaitTimeout: how long a stream waits for an event. 0 is for ever.
inline std::atomic<std::chrono::seconds> event_wait_limit{std::chrono::seconds(0)};

// For a running task. False if the deadline came first; true also if the stream was cancelled.
bool hold_stream_until(const std::function<bool()>& condition, Clock::time_point deadline);

// The most cores of each aclrtDevResLimitType that operators may use. 0 is no limit.
using CoreLimits = std::array<std::atomic<uint32_t>, 2>;

// A queue of tasks, a thread that runs them, and the first fault among them.
// Stream objects are reused and never freed, so a position in one stays meaningful for ever.
class Stream {
 public:
  Stream(Device& device, size_t slot);

  Device& device() const { return device_; }
  size_t slot() const { return slot_; }

  // Returns the position that the stream has reached when the task is done.
  // A stream that is `diverted` hands the task to a graph instead.
  uint64_t submit(Task* task, bool is_operator = false);
  template <class Body>
  uint64_t submit(const char* name, bool light, Body body);
  void submit_gate(std::function<bool()> is_open);

  uint64_t end() const { return submitted_.value(); }
  bool reached(uint64_t position) const { return finished_.value() >= position; }
  bool wait_for(uint64_t position, Clock::time_point deadline = kNever);
  // Like reached(), but first runs the small tasks that no other thread is running.
  bool poll(uint64_t position);

  // Holds this stream up until `other` reaches the position.
  void follow(Stream& other, uint64_t position);

  // Waits, then throws for a fault at or before the position.
  void synchronize(uint64_t position, Clock::time_point deadline = kNever);
  std::optional<Fault> take_fault(uint64_t position = UINT64_MAX);

  // Whether tasks are to be dropped, and those that wait are to give up.
  bool cancelled() const;
  // Null without NPU_EMU_JITTER. For the thread that runs the stream's tasks.
  std::mt19937_64* jitter() { return jitter_ ? &*jitter_ : nullptr; }

  CoreLimits core_limits{};
  std::atomic<bool> diverted = false;
  std::atomic<bool> forced_to_end = false;
  std::atomic<bool> open = false;
  std::atomic<bool> stop_on_failure = false;
  std::atomic<bool> notes_overflows = false;
  std::atomic<bool> overflowed = false;

 private:
  static constexpr uint64_t kCapacity = 2048;

  [[noreturn]] void work();
  bool run_tasks(uint64_t last, bool light_only);
  void run(Task& task, uint64_t position);
  void delay(bool was_idle);
  void note(Fault fault);

  Device& device_;
  size_t slot_;
  std::array<Task*, kCapacity> ring_{};

  alignas(64) std::atomic_flag submitting_;
  uint64_t tail_ = 0;
  uint64_t room_until_ = 0;  // spares most submissions a look at the worker's cache line
  bool has_worker_ = false;
  Progress submitted_;

  Progress finished_;
  std::mutex running_;
  uint64_t light_in_a_row_ = 0;
  std::optional<std::mt19937_64> jitter_;

  std::mutex fault_mutex_;
  std::optional<Fault> fault_;
};

// The stream and the device whose task this thread is running, if any.
Stream* running_stream();
Device* running_device();

template <class Body>
uint64_t Stream::submit(const char* name, bool light, Body body) {
  struct BodyTask final : Task {
    BodyTask(const char* label, Body&& body) : label(label), body(std::move(body)) {}
    const char* name() const override { return label; }
    void run() override { body(); }
    const char* label;
    Body body;
  };
  auto task = std::make_unique<BodyTask>(name, std::move(body));
  task->light = light;
  const uint64_t position = submit(task.get());
  std::ignore = task.release();
  return position;
}

}  // namespace emu
