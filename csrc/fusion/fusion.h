// Generated kernels, which run only on a runtime that offers them.
#pragma once

#include <ATen/core/Tensor.h>

namespace npu {

// False on a chip that saturates, where a fused kernel would have to saturate after each step.
C10_EXPORT bool offers_generated_kernels();

// `function` is the address of an aclnn::CompiledFunction.
C10_EXPORT void launch_compiled(int64_t function, at::TensorList inputs, at::IntArrayRef numbers,
                                at::TensorList results);

// Turns lazy fusion on for this thread, or leaves it to TORCH_NPU_LAZY_FUSION. Returns the old
// value.
C10_EXPORT bool ask_for_lazy_fusion(bool wanted);

}  // namespace npu
