// Reads and changes a tensor's format, which is a value of CANN's aclFormat.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch_npu/csrc/core/npu/NPUMacros.h>

namespace at_npu::native {

TORCH_NPU_API int64_t get_npu_format(const at::Tensor& self);
TORCH_NPU_API at::Tensor npu_format_cast(const at::Tensor& self, int64_t format);
TORCH_NPU_API at::Tensor empty_with_format(c10::IntArrayRef sizes,
                                           const c10::TensorOptions& options, int64_t format);

}  // namespace at_npu::native
