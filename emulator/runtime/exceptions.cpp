#include "emulator/runtime/exceptions.h"

#include "emulator/runtime/call.h"
#include "emulator/runtime/device.h"

struct aclrtExceptionInfo {
  uint32_t task;
  uint32_t stream;
  uint32_t device;
};

namespace emu {
namespace {

constexpr uint32_t kNoId = UINT32_MAX;
std::atomic<aclrtExceptionInfoCallback> exception_callback = nullptr;

}  // namespace

void report_exception(const Stream& stream, uint64_t position) {
  aclrtExceptionInfo info{static_cast<uint32_t>(position), static_cast<uint32_t>(stream.slot()),
                          static_cast<uint32_t>(stream.device().index())};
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

}  // namespace api
}  // namespace emu
