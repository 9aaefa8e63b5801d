// The settings of torch.npu that affect operators.
#pragma once

#include <torch_npu/csrc/core/npu/NPUMacros.h>

namespace at_npu::native::env {

TORCH_NPU_API bool CheckForbidInternalFormat();
TORCH_NPU_API bool IsAllowConvHF32();
TORCH_NPU_API bool IsAllowMatmulHF32();

// No operator is compiled just in time.
inline bool CheckJitDisable() { return true; }

}  // namespace at_npu::native::env
