// Initialization and shutdown for C++ programs, which cannot `import torch_npu`.
#pragma once

#include <torch_npu/csrc/core/npu/NPUFunctions.h>

#include <string>

namespace torch_npu {

// Registers the device name "npu", and selects the device. Call it before anything else.
TORCH_NPU_API void init_npu(c10::DeviceIndex index = 0);
TORCH_NPU_API void init_npu(const c10::Device& device);
TORCH_NPU_API void init_npu(const std::string& device);

// Waits for all work, and closes the devices. Call it last.
TORCH_NPU_API void finalize_npu();

}  // namespace torch_npu

namespace torch::npu {
TORCH_NPU_API void synchronize(int64_t device_index = -1);
}  // namespace torch::npu

namespace c10::npu {
using c10_npu::current_device;
}  // namespace c10::npu
