// The polling loop, with its timeouts and its checks for Ctrl-C.
#include "csrc/stream/waiting.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <thread>

#include "csrc/core/errors.h"
#include "csrc/core/system.h"
#include "csrc/stream/device.h"

namespace npu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

}  // namespace

std::atomic<SyncDebugMode> sync_debug_mode = SyncDebugMode::kQuiet;

void check_sync_debug_mode(std::string_view caller) {
  const SyncDebugMode mode = sync_debug_mode.load(std::memory_order_relaxed);
  if (mode == SyncDebugMode::kQuiet) return;
  const std::string message = c10::str("called a synchronizing NPU operation: ", caller);
  TORCH_CHECK(mode == SyncDebugMode::kWarn, message);
  TORCH_WARN(message);
}

Wait::Limit Wait::stream_limit() {
  return {launch_settings().stream_timeout_ms, "ACL_STREAM_TIMEOUT"};
}

Wait::Limit Wait::device_limit() {
  return {launch_settings().device_timeout_ms, "ACL_DEVICE_SYNC_TIMEOUT"};
}

Wait::Wait(std::string_view caller, Limit limit, Device& device)
    : caller_(caller),
      limit_(limit),
      device_(device),
      deadline_(limit.milliseconds < 0 ? Clock::time_point::max()
                                       : Clock::now() + milliseconds(limit.milliseconds)),
      interpreter_(hooks::interpreter),
      thread_state_(interpreter_ != nullptr ? interpreter_->release_gil() : nullptr) {}

Wait::~Wait() {
  if (thread_state_ != nullptr) interpreter_->restore_gil(thread_state_);
}

int32_t Wait::slice() const {
  constexpr int64_t kLongest = 500;
  return static_cast<int32_t>(
      limit_.milliseconds < 0 ? kLongest : std::clamp<int64_t>(limit_.milliseconds, 1, kLongest));
}

void Wait::check() {
  auto abandon = c10::make_scope_exit([this] { device_.wait_was_abandoned = true; });
  if (interpreter_ != nullptr) interpreter_->throw_if_interrupted();
  if (Clock::now() >= deadline_) {
    throw c10::AcceleratorError(
        {__func__, __FILE__, __LINE__}, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT,
        c10::str(caller_, " timed out: the NPU's work did not finish within ", limit_.milliseconds,
                 " ms (", limit_.setting,
                 "). An operator may have hung, or a stream may be waiting "
                 "for an event or a rank that never arrives.",
                 error_code(Cause::kTimeout)));
  }
  abandon.release();
}

void Wait::until_issued(Submission submission) {
  if (submission.queue == nullptr) return;
  while (!submission.queue->wait_for(submission.ticket, milliseconds(slice()))) check();
}

// The sleeps grow with the time already waited, so they add at most a few percent to it.
void Wait::until(c10::function_ref<bool()> is_done) {
  using namespace std::chrono_literals;
  if (is_done()) return;
  const auto start = Clock::now();
  auto next_check = std::min(start + 50ms, deadline_);
  Clock::duration next_wake = 10s;
  do {
    const auto now = Clock::now();
    if (now >= next_check) {
      check();
      next_check = std::min(now + 50ms, deadline_);
    }
    if (now - start >= next_wake) {
      device_.faults().wake_halted_streams();
      next_wake *= 2;
    }
    if (now - start < launch_settings().spin_time) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 32, 1ms));
    }
  } while (!is_done());
}

}  // namespace npu
