#include "csrc/runtime/waiting.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <thread>

#include "csrc/runtime/errors.h"
#include "csrc/runtime/system.h"

namespace npu {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

std::atomic<const Interpreter*> current_interpreter = nullptr;

}  // namespace

std::atomic<SyncDebugMode> sync_debug_mode = SyncDebugMode::kQuiet;

void set_interpreter(const Interpreter* interpreter) { current_interpreter = interpreter; }

void announce_synchronization(std::string_view caller) {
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

Wait::Wait(std::string_view caller, Limit limit, std::atomic<bool>& abandoned)
    : caller_(caller),
      limit_(limit),
      abandoned_(abandoned),
      deadline_(limit.milliseconds < 0 ? Clock::time_point::max()
                                       : Clock::now() + milliseconds(limit.milliseconds)),
      interpreter_(current_interpreter),
      released_(interpreter_ != nullptr ? interpreter_->release() : nullptr) {}

Wait::~Wait() {
  if (released_ != nullptr) interpreter_->resume(released_);
}

int32_t Wait::slice() const {
  constexpr int64_t kLongest = 500;
  return static_cast<int32_t>(
      limit_.milliseconds < 0 ? kLongest : std::clamp<int64_t>(limit_.milliseconds, 1, kLongest));
}

void Wait::check() {
  auto give_up = c10::make_scope_exit([this] { abandoned_ = true; });
  if (interpreter_ != nullptr) interpreter_->throw_if_interrupted();
  if (Clock::now() >= deadline_) {
    throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT,
                                c10::str(caller_, " timed out: the NPU's work did not end within ",
                                         limit_.milliseconds, " ms (", limit_.setting,
                                         "). An operator may have hung, or a stream may be waiting "
                                         "for an event or a rank that never arrives.",
                                         error_code(Cause::kTimeout)));
  }
  give_up.release();
}

void Wait::until_issued(Submission submission) {
  if (submission.queue == nullptr) return;
  while (!submission.queue->wait_for(submission.ticket, milliseconds(slice()))) check();
  submission.queue->throw_if_failed();
}

void Wait::until_done(c10::function_ref<aclError(int32_t)> synchronize,
                      c10::function_ref<bool()> is_done) {
  for (;;) {
    const aclError status = synchronize(slice());
    if (status == ACL_SUCCESS) return;
    if (status != ACL_ERROR_RT_STREAM_SYNC_TIMEOUT && status != ACL_ERROR_RT_EVENT_SYNC_TIMEOUT)
      throw_cann_error(status, caller_);
    forget_cann_error();
    for (check(); !is_done(); check()) std::this_thread::sleep_for(milliseconds(1));
  }
}

}  // namespace npu
