// Limits on the number of cores that operators may use. They are validated and stored, but do not
// affect the CPU kernels.
#include "emulator/runtime/call.h"
#include "emulator/runtime/context.h"

namespace emu::api {
namespace {

thread_local Stream* limiting_stream = nullptr;

uint32_t cores_of(aclrtDevResLimitType type) {
  if (type == ACL_RT_DEV_RES_CUBE_CORE) return settings().chip.cube_cores;
  if (type == ACL_RT_DEV_RES_VECTOR_CORE) return settings().chip.vector_cores;
  fail(ACL_ERROR_INVALID_PARAM, "resource ", type, " is unknown");
}

void set_limit(CoreLimits& limits, aclrtDevResLimitType type, uint32_t value) {
  if (value > cores_of(type)) {
    fail(ACL_ERROR_RT_PARAM_INVALID, settings().chip.name, " has ", cores_of(type),
         type == ACL_RT_DEV_RES_CUBE_CORE ? " cube" : " vector", " cores, not ", value);
  }
  limits[type] = value;
}

uint32_t limit_of(const Device& device, const Stream* stream, aclrtDevResLimitType type) {
  const uint32_t all = cores_of(type);
  if (stream != nullptr && stream->core_limits[type] > 0) return stream->core_limits[type];
  return device.core_limits[type] > 0 ? device.core_limits[type].load() : all;
}

}  // namespace

void aclrtSetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t value) {
  set_limit(opened_device(deviceId).core_limits, type, value);
}

void aclrtGetDeviceResLimit(int32_t deviceId, aclrtDevResLimitType type, uint32_t* value) {
  required(value, "value") = limit_of(opened_device(deviceId), nullptr, type);
}

void aclrtSetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t value) {
  set_limit(any_stream(stream).core_limits, type, value);
}

void aclrtGetStreamResLimit(aclrtStream stream, aclrtDevResLimitType type, uint32_t* value) {
  const Stream& target = any_stream(stream);
  required(value, "value") = limit_of(target.device(), &target, type);
}

void aclrtResetStreamResLimit(aclrtStream stream) {
  for (auto& limit : any_stream(stream).core_limits) limit = 0;
}

void aclrtUseStreamResInCurrentThread(aclrtStream stream) { limiting_stream = &any_stream(stream); }

void aclrtGetResInCurrentThread(aclrtDevResLimitType type, uint32_t* value) {
  required(value, "value") = limit_of(current_device(), limiting_stream, type);
}

}  // namespace emu::api
