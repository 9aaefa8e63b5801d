#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <utility>

#include "emulator/runtime/progress.h"
#include "emulator/runtime/services.h"

namespace emu {

class Device;

// A fault of a task. Streams that waited for the task share it, and it is reported once.
struct Fault {
  explicit Fault(std::string message) : message(std::move(message)) {}
  std::string message;
  std::atomic<bool> reported = false;
};

// A queue of tasks, a thread that runs them, and the first fault among them.
// Stream objects are reused and never freed, so a position in one stays meaningful for ever.
class Stream {
 public:
  Stream(Device& device, size_t slot);

  Device& device() const { return device_; }

  // Returns the position that the stream has reached when the task is done.
  uint64_t submit(Task* task);
  template <class Body>
  uint64_t submit(bool light, Body body);

  uint64_t end() const { return submitted_.value(); }
  bool reached(uint64_t position) const { return finished_.value() >= position; }
  bool wait_for(uint64_t position, Clock::time_point deadline = kNever);

  // Holds this stream up until `other` reaches the position, and inherits its fault.
  void follow(Stream& other, uint64_t position);

  // Waits, then throws for a fault at or before the position.
  void synchronize(uint64_t position, Clock::time_point deadline = kNever);
  void forget_fault();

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
  void note(std::shared_ptr<Fault> fault, uint64_t position);
  std::shared_ptr<Fault> fault_before(uint64_t position);

  Device& device_;
  std::array<Task*, kCapacity> ring_{};

  alignas(64) std::atomic_flag submitting_;
  uint64_t tail_ = 0;
  uint64_t room_until_ = 0;  // spares most submissions a look at the worker's cache line
  bool has_worker_ = false;
  Progress submitted_;

  Progress finished_;
  std::mutex running_;
  std::optional<std::mt19937_64> jitter_;

  std::mutex fault_mutex_;
  std::shared_ptr<Fault> fault_;
  uint64_t fault_position_ = 0;
};

// The stream and the device whose task this thread is running, if any.
Stream* running_stream();
Device* running_device();

template <class Body>
uint64_t Stream::submit(bool light, Body body) {
  struct BodyTask final : Task {
    explicit BodyTask(Body&& body) : body(std::move(body)) {}
    void run() override { body(); }
    Body body;
  };
  auto task = std::make_unique<BodyTask>(std::move(body));
  task->light = light;
  const uint64_t position = submit(task.get());
  std::ignore = task.release();
  return position;
}

}  // namespace emu
