// Helpers for the dtypes, scalars and formats of an operator's arguments.
#pragma once

#include <third_party/acl/inc/acl/acl_base.h>
#include <torch_npu/csrc/core/npu/DeviceUtils.h>
#include <torch_npu/csrc/core/npu/NPUFormat.h>

namespace at_npu::native {

struct TORCH_NPU_API CalcuOpUtil {
  static aclDataType ConvertToAclDataType(const at::ScalarType& dtype);
  // The cubeMathType argument for matmuls.
  static int8_t GetCubeMathType();

  // These copy to the current device.
  static at::Tensor CopyScalarToDevice(const c10::Scalar& value, at::ScalarType dtype);
  static at::Tensor CopyTensorHostToDevice(const at::Tensor& tensor) {
    return tensor.to(c10::Device(c10::kPrivateUse1));
  }

  static bool IsScalarWrappedToTensor(const at::Tensor& tensor) {
    return tensor.unsafeGetTensorImpl()->is_wrapped_number() && tensor.is_cpu();
  }
  static int64_t GetTensorNpuFormat(const at::Tensor& tensor) { return get_npu_format(tensor); }
};

}  // namespace at_npu::native
