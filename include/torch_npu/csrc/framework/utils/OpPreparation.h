// Allocates an operator's outputs. All are contiguous, in a plain format.
#pragma once

#include <ATen/ops/empty.h>
#include <torch_npu/csrc/framework/utils/CalcuOpUtil.h>

namespace at_npu::native {

struct OpPreparation {
  static at::Tensor apply_tensor_without_format(c10::IntArrayRef sizes,
                                                const c10::TensorOptions& options) {
    return at::empty(sizes, options);
  }
  static at::Tensor apply_tensor_without_format(const at::Tensor& model, c10::IntArrayRef sizes) {
    return at::empty(sizes, model.options());
  }
  static at::Tensor apply_tensor_without_format(const at::Tensor& model) {
    return at::empty(model.sizes(), model.options());
  }
  static at::Tensor unsafe_empty_workspace(uint64_t bytes) {
    return at::empty({static_cast<int64_t>(bytes)}, at::device(c10::kPrivateUse1).dtype(at::kByte));
  }

  static bool IsCPUScalar(const at::Tensor& tensor) { return tensor.is_cpu() && tensor.dim() == 0; }
  static constexpr auto& convert_to_acl_data_type = CalcuOpUtil::ConvertToAclDataType;
  static constexpr auto& copy_scalar_to_device = CalcuOpUtil::CopyScalarToDevice;
  static constexpr auto& is_scalar_wrapped_to_tensor = CalcuOpUtil::IsScalarWrappedToTensor;
};

}  // namespace at_npu::native
