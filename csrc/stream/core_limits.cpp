// Sets and reads CANN's resource limits for devices and streams.
#include "csrc/stream/core_limits.h"

#include "csrc/core/errors.h"

namespace npu {
namespace {

std::atomic<bool> some_stream_has_limits = false;

void set_both(const auto& setter, auto owner, CoreCounts counts) {
  for (const auto& [type, count] : {std::pair(ACL_RT_DEV_RES_CUBE_CORE, counts.first),
                                    std::pair(ACL_RT_DEV_RES_VECTOR_CORE, counts.second)}) {
    if (count >= 0) call(needed(setter), owner, type, std::min<int64_t>(count, UINT32_MAX));
  }
}

CoreCounts get_both(const auto& getter, auto owner) {
  uint32_t cube = 0;
  uint32_t vector = 0;
  call(needed(getter), owner, ACL_RT_DEV_RES_CUBE_CORE, &cube);
  call(getter, owner, ACL_RT_DEV_RES_VECTOR_CORE, &vector);
  return {cube, vector};
}

}  // namespace

void set_core_limits(Device& device, CoreCounts counts) {
  device.for_each_stream([](StreamState& stream) { Stream(stream).flush(); });
  set_both(cann::aclrtSetDeviceResLimit, device.index(), counts);
}

CoreCounts core_limits(Device& device) {
  return get_both(cann::aclrtGetDeviceResLimit, device.index());
}

void set_core_limits(Stream stream, CoreCounts counts) {
  stream.flush();
  needed(cann::aclrtUseStreamResInCurrentThread);
  set_both(cann::aclrtSetStreamResLimit, stream.handle(), counts);
  some_stream_has_limits = true;
}

CoreCounts core_limits(Stream stream) {
  stream.device().bind();
  return get_both(cann::aclrtGetStreamResLimit, stream.handle());
}

void reset_core_limits(Stream stream) {
  stream.flush();
  call(needed(cann::aclrtResetStreamResLimit), stream.handle());
}

void use_core_limits_of(aclrtStream stream) {
  if (!some_stream_has_limits.load(std::memory_order_relaxed)) return;
  thread_local aclrtStream in_use = nullptr;
  if (std::exchange(in_use, stream) != stream) call(cann::aclrtUseStreamResInCurrentThread, stream);
}

}  // namespace npu
