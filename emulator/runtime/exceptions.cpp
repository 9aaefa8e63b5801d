// The exception callback, and CANN's functions that read its argument.
#include "emulator/runtime/exceptions.h"

#include "emulator/runtime/call.h"
#include "emulator/runtime/device.h"

struct aclrtExceptionInfo {
  uint32_t task;
  uint32_t stream;
  uint32_t device;
  uint32_t code;
  const char* message;
};

namespace emu {
namespace {

constexpr uint32_t kNoId = UINT32_MAX;
std::atomic<aclrtExceptionInfoCallback> exception_callback = nullptr;

}  // namespace

void report_exception(const Stream& stream, const Fault& fault) {
  aclrtExceptionInfo info{static_cast<uint32_t>(fault.position),
                          static_cast<uint32_t>(stream.slot()),
                          static_cast<uint32_t>(stream.device().index()),
                          static_cast<uint32_t>(fault.code), fault.message.c_str()};
  if (const auto callback = exception_callback.load()) callback(&info);
}

namespace api {

void aclrtSetExceptionInfoCallback(aclrtExceptionInfoCallback callback) {
  exception_callback = callback;
}

void aclrtGetThreadLastTaskId(uint32_t* taskId) {
  required(taskId, "taskId") = last_task_of_thread;
}

uint32_t aclrtGetTaskIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return info != nullptr ? info->task : kNoId;
}

uint32_t aclrtGetStreamIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return info != nullptr ? info->stream : kNoId;
}

uint32_t aclrtGetDeviceIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return info != nullptr ? info->device : kNoId;
}

uint32_t aclrtGetErrorCodeFromExceptionInfo(const aclrtExceptionInfo* info) {
  return info != nullptr ? info->code : kNoId;
}

}  // namespace api
}  // namespace emu

// Says what went wrong. The text is valid until the exception callback returns.
EMU_EXPORT const char* npuEmuExceptionMessage(const aclrtExceptionInfo* info) {
  return info != nullptr ? info->message : "";
}
