// Streams, and the faults of their tasks.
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

// The failure of a task. The stream continues, and only synchronizing that same stream reports the
// failure, once. It does not propagate through events to other streams.
struct Fault {
  aclError code;
  std::string message;
  uint64_t position;
};

// Thrown by a task that has timed out. Any other exception counts as a kernel fault.
struct TimeoutError : Error {
  using Error::Error;
};

// A task that only waits for a condition. A graph polls the condition instead, and runs its other
// lanes meanwhile.
class WaitTask final : public Task {
 public:
  explicit WaitTask(std::function<bool()> is_ready) : is_ready(std::move(is_ready)) {}
  const char* name() const override { return "EVENT_WAIT"; }
  void run() override;

  std::function<bool()> is_ready;
};

// Set by aclrtSetOpExecuteTimeOut. A timeout that suits a card says nothing about a CPU, so it
// applies only to a hang that NPU_EMU_FAULT injects.
inline std::atomic<std::chrono::microseconds> operator_timeout{std::chrono::seconds(1091)};
// Set by aclrtSetOpWaitTimeout: how long a stream may wait for an event. 0 means no timeout.
inline std::atomic<std::chrono::seconds> event_wait_timeout{std::chrono::seconds(0)};

// Blocks the running task until the condition holds or the stream is cancelled. Returns false if
// the deadline passes first.
bool block_stream_until(const std::function<bool()>& condition, Clock::time_point deadline);

// The maximum number of cores that operators may use, for each aclrtDevResLimitType. 0 means no
// limit.
using CoreLimits = std::array<std::atomic<uint32_t>, 2>;

// A queue of tasks, a thread that runs them, and the first fault among them. Stream objects are
// reused and never freed, so a position in one always stays valid.
class Stream {
 public:
  Stream(Device& device, size_t slot);

  Device& device() const { return device_; }
  size_t slot() const { return slot_; }

  // Returns the position that the stream will have reached when the task is done. A `redirected`
  // stream adds the task to a graph instead.
  uint64_t submit(Task* task, bool is_operator = false);
  template <class Body>
  uint64_t submit(const char* name, bool light, Body body);
  void submit_wait(std::function<bool()> is_ready);

  uint64_t end() const { return submitted_.value(); }
  bool reached(uint64_t position) const { return finished_.value() >= position; }
  bool wait_for(uint64_t position, Clock::time_point deadline = kNever);
  // Like reached(), but first runs the small tasks that no other thread is running.
  bool poll(uint64_t position);

  // Makes this stream wait until `other` reaches the position.
  void wait_for_stream(Stream& other, uint64_t position);

  // Waits, then throws for a fault at or before the position.
  void synchronize(uint64_t position, Clock::time_point deadline = kNever);
  std::optional<Fault> take_fault(uint64_t position = UINT64_MAX);

  // Whether queued tasks must be dropped, and blocked tasks must return.
  bool cancelled() const;
  // Returns null without NPU_EMU_JITTER. Only the thread that runs the stream's tasks may use it.
  std::mt19937_64* jitter() { return jitter_ ? &*jitter_ : nullptr; }

  CoreLimits core_limits{};
  std::atomic<bool> redirected = false;
  std::atomic<bool> force_destroyed = false;
  std::atomic<bool> open = false;
  std::atomic<bool> stop_on_failure = false;
  std::atomic<bool> tracks_overflows = false;
  std::atomic<bool> overflowed = false;

 private:
  static constexpr uint64_t kCapacity = 2048;

  [[noreturn]] void work();
  bool run_tasks(uint64_t last, bool light_only);
  void run(Task& task, uint64_t position);
  void delay(bool was_idle);
  void record_fault(Fault fault);

  Device& device_;
  size_t slot_;
  std::array<Task*, kCapacity> ring_{};

  alignas(64) std::atomic_flag submitting_;
  uint64_t tail_ = 0;
  uint64_t room_until_ = 0;  // Lets most submissions skip reading the worker's cache line.
  bool has_worker_ = false;
  Progress submitted_;

  Progress finished_;
  std::mutex running_;
  uint64_t light_in_a_row_ = 0;
  std::optional<std::mt19937_64> jitter_;

  std::mutex fault_mutex_;
  std::optional<Fault> fault_;
};

// Return the stream and the device whose task this thread is running, or null.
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
