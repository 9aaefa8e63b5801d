// The NPU functions that ATen lacks. ATen's own functions dispatch to the NPU without this header.
#pragma once

#include <torch_npu/csrc/core/npu/NPUFormat.h>

namespace at_npu::native {

struct NPUNativeFunctions {
  static constexpr auto& get_npu_format = native::get_npu_format;
  static constexpr auto& npu_format_cast = native::npu_format_cast;
};

}  // namespace at_npu::native
