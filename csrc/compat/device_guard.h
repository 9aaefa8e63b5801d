// Torch's DeviceGuardImplInterface, with declarations of the methods that older releases lack.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>

#if TORCH_VERSION_MINOR < 10
#include <c10/core/ScalarType.h>

namespace c10 {

struct DeviceCapability {
  union {
    struct {
#define HAS_SCALAR_TYPE(type, name) unsigned int has_##name : 1;
      AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(HAS_SCALAR_TYPE)
#undef HAS_SCALAR_TYPE
    } supported_scalar_types;
    uint64_t capability_bits;
  } capability_data;
};

}  // namespace c10
#endif

namespace npu::compat {

struct DeviceGuardInterface : c10::impl::DeviceGuardImplInterface {
#if TORCH_VERSION_MINOR < 10
  virtual c10::DeviceCapability getDeviceCapability(c10::Device device) const = 0;
#endif
#if TORCH_VERSION_MINOR < 11
  virtual void* getStreamNativeHandle(c10::Stream stream) const = 0;
#endif
#if TORCH_VERSION_MINOR < 12
  virtual bool isStreamCapturing(const c10::Stream& stream) const = 0;
#endif
};

}  // namespace npu::compat
