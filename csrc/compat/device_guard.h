// Torch's interface to a device's streams and events, with what later releases added to it.
#pragma once

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/version.h>

namespace npu::compat {

struct DeviceGuardInterface : c10::impl::DeviceGuardImplInterface {
#if TORCH_VERSION_MINOR < 11
  virtual void* getStreamNativeHandle(c10::Stream stream) const = 0;
#endif
#if TORCH_VERSION_MINOR < 12
  virtual bool isStreamCapturing(const c10::Stream& stream) const = 0;
#endif
};

}  // namespace npu::compat
