// Counts, selects and synchronizes devices.
#pragma once

#include <torch_npu/csrc/core/npu/NPUStream.h>

namespace c10_npu {

TORCH_NPU_API c10::DeviceIndex device_count() noexcept;
TORCH_NPU_API c10::DeviceIndex current_device();
// Also binds the device's context to this thread.
TORCH_NPU_API void set_device(c10::DeviceIndex device);
TORCH_NPU_API void device_synchronize();

// These two return CANN's status for success, and throw otherwise.
inline int GetDevice(int32_t* device) {
  *device = +current_device();
  return 0;
}

inline int SetDevice(c10::DeviceIndex device) {
  set_device(device);
  return 0;
}

}  // namespace c10_npu
