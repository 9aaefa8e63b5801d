// A stream's task queue and worker thread.
#include "emulator/runtime/stream.h"

#include <pthread.h>
#include <sched.h>

#include <thread>

#include "emulator/runtime/capture.h"
#include "emulator/runtime/device.h"
#include "emulator/runtime/exceptions.h"
#include "emulator/runtime/log.h"
#include "emulator/runtime/memory/commit.h"

namespace emu {
namespace {

thread_local Stream* stream_of_running_task = nullptr;

// A stream's thread models the card, so it does not inherit the CPU affinity of the thread that
// starts it.
const cpu_set_t cores_at_load = [] {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  return cores;
}();

Clock::time_point event_deadline() {
  const auto limit = event_wait_timeout.load();
  return limit.count() > 0 ? Clock::now() + limit : kNever;
}

[[noreturn]] void fail_event_timeout() {
  throw TimeoutError(ACL_ERROR_RT_WAIT_TIMEOUT, text("a stream waited for an event for more than ",
                                                     event_wait_timeout.load().count(), " s"));
}

class SpinGuard {
 public:
  explicit SpinGuard(std::atomic_flag& flag) : flag_(flag) {
    for (int tries = 0; flag_.test_and_set(std::memory_order_acquire); ++tries) {
      // The holder may be waiting for room in the ring, which can take as long as a kernel.
      std::this_thread::sleep_for(std::chrono::microseconds(tries < 100 ? 0 : 200));
      std::this_thread::yield();
    }
  }
  SpinGuard(const SpinGuard&) = delete;
  SpinGuard& operator=(const SpinGuard&) = delete;
  ~SpinGuard() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

}  // namespace

Stream* running_stream() { return stream_of_running_task; }

Device* running_device() {
  return stream_of_running_task != nullptr ? &stream_of_running_task->device() : nullptr;
}

bool block_stream_until(const std::function<bool()>& condition, Clock::time_point deadline) {
  using std::chrono::microseconds;
  for (microseconds pause(5); !condition() && !running_stream()->cancelled();) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
    pause = std::min(pause + pause / 4, microseconds(1000));
  }
  return true;
}

void WaitTask::run() {
  if (!block_stream_until(is_ready, event_deadline())) fail_event_timeout();
}

Stream::Stream(Device& device, size_t slot) : device_(device), slot_(slot) {
  if (const auto seed = settings().jitter_seed) {
    std::seed_seq sequence{*seed, static_cast<uint64_t>(device.index()), uint64_t{slot}};
    jitter_.emplace(sequence);
  }
}

bool Stream::cancelled() const {
  return device_.stopped() || force_destroyed.load(std::memory_order_relaxed);
}

void Stream::submit_wait(std::function<bool()> is_ready) {
  auto wait = std::make_unique<WaitTask>(std::move(is_ready));
  submit(wait.get());
  std::ignore = wait.release();
}

uint64_t Stream::submit(Task* task, bool is_operator) {
  device_.throw_if_stopped();
  if (redirected.load(std::memory_order_relaxed)) [[unlikely]] {
    if (capture::intercept(*this, task, is_operator)) return end();
  }
  const SpinGuard guard(submitting_);
  if (tail_ == room_until_) [[unlikely]] {
    if (!has_worker_) {
      std::thread worker([this] { work(); });
      // Name the thread from here, or it would keep its parent's name until it first runs.
      pthread_setname_np(worker.native_handle(), "npu-emu-stream");
      worker.detach();
      has_worker_ = true;
    }
    if (tail_ - finished_.value() == kCapacity) finished_.wait_for(tail_ - kCapacity / 2);
    room_until_ = finished_.value() + kCapacity;
  }
  ring_[tail_ % kCapacity] = task;
  submitted_.advance_to(++tail_);
  last_task_of_thread = tail_;
  return tail_;
}

void Stream::work() {
  sched_setaffinity(0, sizeof(cores_at_load), &cores_at_load);
  for (;;) {
    const bool was_idle = reached(end());
    submitted_.wait_for(finished_.value() + 1);
    std::unique_lock lock(running_);
    delay(was_idle);
    run_tasks(end(), /*light_only=*/false);
    // Taking small tasks one by one contends with the submitting thread for cache lines, so let
    // some accumulate.
    if (light_in_a_row_ >= 64 && !jitter_ && end() - finished_.value() < 64) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

// The caller holds running_. Returns whether the stream reached `last`.
bool Stream::run_tasks(uint64_t last, bool light_only) {
  for (uint64_t position = finished_.value(); position < last;) {
    Task& task = *ring_[position % kCapacity];
    if (light_only && !task.light) return false;
    light_in_a_row_ = task.light ? light_in_a_row_ + 1 : 0;
    run(task, ++position);
    task.release();
    finished_.advance_to(position);
  }
  return true;
}

void Stream::run(Task& task, uint64_t position) {
  if (cancelled()) return;
  delay(/*was_idle=*/false);
  stream_of_running_task = this;
  std::optional<Fault> fault;
  try {
    task.run();
  } catch (const TimeoutError& error) {
    fault = {error.code, error.what(), position};
  } catch (const std::exception& error) {
    fault = {ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, error.what(), position};
  }
  if (const auto shortage = commit::finish()) [[unlikely]] {
    fault = {ACL_ERROR_RT_MEMORY_ALLOCATION, text(task.describe(), " failed: ", *shortage),
             position};
  }
  if (fault) record_fault(std::move(*fault));
  stream_of_running_task = nullptr;
}

// Adds the delays of NPU_EMU_JITTER. Work on an idle stream always starts late, so that the host
// and other streams get ahead.
void Stream::delay(bool was_idle) {
  if (!jitter_) return;
  auto& random = *jitter_;
  if (was_idle) {
    std::this_thread::sleep_for(std::chrono::microseconds(500 + random() % 2000));
  } else if (random() % 16 == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 500));
  }
}

bool Stream::poll(uint64_t position) {
  if (reached(position)) return true;
  // Running small tasks here is quicker than waiting for a worker that is asleep or has no core.
  if (jitter_ || running_device() != nullptr) return false;
  const std::unique_lock lock(running_, std::try_to_lock);
  return lock && run_tasks(position, /*light_only=*/true);
}

bool Stream::wait_for(uint64_t position, Clock::time_point deadline) {
  return poll(position) || finished_.wait_for(position, deadline);
}

void Stream::wait_for_stream(Stream& other, uint64_t position) {
  if (&other == this) return;
  submit("EVENT_WAIT", /*light=*/false, [this, &other, position] {
    const auto arrived = [&] { return other.wait_for(position, deadline_after(20)); };
    if (!block_stream_until(arrived, event_deadline())) fail_event_timeout();
  });
}

void Stream::synchronize(uint64_t position, Clock::time_point deadline) {
  if (running_stream() == this && !reached(position)) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "a host function cannot wait for the stream that runs it");
  }
  if (!wait_for(position, deadline)) {
    time_out(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the stream's work");
  }
  device_.throw_if_stopped();
  if (const auto fault = take_fault(position)) fail(fault->code, fault->message);
}

std::optional<Fault> Stream::take_fault(uint64_t position) {
  const std::lock_guard lock(fault_mutex_);
  if (!fault_ || fault_->position > position) return std::nullopt;
  return std::exchange(fault_, std::nullopt);
}

// As in CANN, the program's exception callback runs before the stream starts its next task.
void Stream::record_fault(Fault fault) {
  report_exception(*this, fault);
  if (stop_on_failure) device_.stop(fault.message);
  const std::lock_guard lock(fault_mutex_);
  if (!fault_) fault_ = std::move(fault);
}

}  // namespace emu
