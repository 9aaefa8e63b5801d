// Generated kernels, which run only where the runtime offers them.
#pragma once

#include <ATen/core/Tensor.h>

namespace npu {

// Not on a chip that saturates, which would have to do so after each step.
C10_EXPORT bool offers_generated_kernels();

// `function` is the address of an aclnn::CompiledFunction.
C10_EXPORT void launch_compiled(int64_t function, at::TensorList inputs, at::IntArrayRef numbers,
                                at::TensorList results);

// Turns lazy fusion on for this thread, or leaves it to TORCH_NPU_LAZY_FUSION. Gives the old value.
C10_EXPORT bool ask_for_lazy_fusion(bool wanted);

}  // namespace npu
