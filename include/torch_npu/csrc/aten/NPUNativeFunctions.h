// ATen's functions run on the NPU by themselves. These are the ones that ATen lacks.
#pragma once

#include <torch_npu/csrc/core/npu/NPUFormat.h>

namespace at_npu::native {

struct NPUNativeFunctions {
  static constexpr auto& get_npu_format = native::get_npu_format;
  static constexpr auto& npu_format_cast = native::npu_format_cast;
};

}  // namespace at_npu::native
