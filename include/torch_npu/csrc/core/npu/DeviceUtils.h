// Checks whether a device, a tensor or its options are on the NPU.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch_npu/csrc/core/npu/NPUException.h>

namespace torch_npu::utils {

inline c10::DeviceType get_npu_device_type() { return c10::kPrivateUse1; }

inline bool is_npu(const at::Device& device) { return device.is_privateuseone(); }
inline bool is_npu(const at::TensorOptions& options) { return is_npu(options.device()); }
inline bool is_npu(const at::Tensor& tensor) { return tensor.defined() && is_npu(tensor.device()); }

template <class Placed>
void torch_check_npu(const Placed& value) {
  TORCH_CHECK(is_npu(value), "This must be on the NPU.", PTA_ERROR(ErrCode::PARAM));
}

}  // namespace torch_npu::utils
