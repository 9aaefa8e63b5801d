// CANN's stream functions.
#include "emulator/runtime/call.h"
#include "emulator/runtime/capture.h"
#include "emulator/runtime/context.h"
#include "emulator/runtime/faults.h"
#include "emulator/runtime/running_task.h"

aclError npuEmuSubmit(aclrtStream stream, emu::Task* task) {
  return emu::guarded([&] {
    emu::Stream& target = emu::current_device().stream(stream);
    if (!emu::settings().faults.empty()) return emu::submit_counted(target, task);
    target.submit(task, /*is_operator=*/true);
  });
}

const void* npuEmuRunningStream() { return emu::running_stream(); }

bool npuEmuIsCancelled(const void* stream) {
  return static_cast<const emu::Stream*>(stream)->cancelled();
}

namespace emu::api {

void aclrtCreateStream(aclrtStream* stream) {
  auto& out = required(stream, "stream");
  out = current_device().create_stream();
}

// In CANN the priority is reserved, and the two accepted flags only tune how it waits.
void aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/, uint32_t flag) {
  if ((flag & ~(ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC)) != 0) {
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator has no streams with flags ", flag);
  }
  aclrtCreateStream(stream);
}

void aclrtDestroyStream(aclrtStream stream) {
  current_device().destroy_stream(stream, /*by_force=*/false);
}

void aclrtDestroyStreamForce(aclrtStream stream) {
  current_device().destroy_stream(stream, /*by_force=*/true);
}

void aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  Stream& target = any_stream(stream);
  const bool stops = (mode & ACL_STOP_ON_FAILURE) != 0;
  if (target.stop_on_failure && !stops) {
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a stream cannot leave stop-on-failure mode");
  }
  target.stop_on_failure = stops;
}

// The tag and the cache of operator information matter only to CANN's own profiler.
void aclrtSetStreamAttribute(aclrtStream stream, aclrtStreamAttr stmAttrType,
                             aclrtStreamAttrValue* value) {
  const aclrtStreamAttrValue given = required(value, "value");
  any_stream(stream);
  if (stmAttrType == ACL_STREAM_ATTR_FAILURE_MODE)
    return aclrtSetStreamFailureMode(stream, given.failureMode);
  if (stmAttrType == ACL_STREAM_ATTR_FLOAT_OVERFLOW_CHECK)
    return aclrtSetStreamOverflowSwitch(stream, given.overflowSwitch);
  if (stmAttrType != ACL_STREAM_ATTR_USER_CUSTOM_TAG &&
      stmAttrType != ACL_STREAM_ATTR_CACHE_OP_INFO)
    fail(ACL_ERROR_API_NOT_SUPPORT, "the emulator does not know stream attribute ", stmAttrType);
}

void aclrtStreamGetId(aclrtStream stream, int32_t* streamId) {
  required(streamId, "streamId") = static_cast<int32_t>(any_stream(stream).slot());
}

void aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  current_device();
  Stream& target = any_stream(stream);
  capture::refuse_if_capturing(target, "queried");
  target.device().throw_if_stopped();
  // A thread that repeats a query is polling. It sleeps here for up to 5 ms or until the work ends,
  // because each wakeup would take a core away from the kernel.
  thread_local std::pair<const Stream*, uint64_t> last_query;
  const uint64_t end = target.end();
  const bool is_polling =
      std::exchange(last_query, {&target, end}) == std::pair<const Stream*, uint64_t>(&target, end);
  const bool is_done = is_polling ? target.wait_for(end, deadline_after(5)) : target.poll(end);
  required(status, "status") = is_done ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
}

void aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  const Clock::time_point deadline = checked_deadline(timeout);
  current_device();
  Stream& target = any_stream(stream);
  capture::refuse_if_capturing(target, "synchronized");
  target.synchronize(target.end(), deadline);
}

void aclrtSynchronizeStream(aclrtStream stream) { aclrtSynchronizeStreamWithTimeout(stream, -1); }

void aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc fn, void* args) {
  if (fn == nullptr) fail(ACL_ERROR_RT_PARAM_INVALID, "fn is null");
  current_device().stream(stream).submit("HOSTFUNC_CALLBACK", /*light=*/false, [=] { fn(args); });
}

}  // namespace emu::api
