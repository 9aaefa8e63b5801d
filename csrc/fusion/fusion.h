// Generated kernels, which run only on a runtime that offers them.
#pragma once

#include <ATen/core/Tensor.h>

namespace npu {

// False on a chip that saturates, where a fused kernel would have to saturate after each step.
C10_EXPORT bool offers_generated_kernels();

// `function` is the address of an aclnn::CompiledFunction.
C10_EXPORT void launch_compiled(int64_t function, at::TensorList inputs, at::IntArrayRef numbers,
                                at::TensorList results);

// A pointer is a tensor, or else the address in `word`.
struct TritonArgument {
  char role;  // a pointer that is read or may be written, an integer or a double: r, w, i or d
  int64_t word = 0;
  at::Tensor tensor;
};

// `kernel` is the address of a triton::Kernel, which must stay loaded. It runs on the current
// stream of the current device.
C10_EXPORT void launch_triton(int64_t kernel, std::string_view name, at::IntArrayRef grid,
                              c10::ArrayRef<TritonArgument> arguments);

// Turns lazy fusion on for this thread, or leaves it to TORCH_NPU_LAZY_FUSION. Returns the old
// value.
C10_EXPORT bool ask_for_lazy_fusion(bool wanted);

}  // namespace npu
