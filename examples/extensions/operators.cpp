// Two PyTorch operators for the NPU: one from CANN's own operators, one from a custom operator.
#include <ATen/ops/empty.h>
#include <npu_cpp_extension.h>
#include <torch/library.h>

namespace {

// x + scale * y
at::Tensor scaled_add(const at::Tensor& x, const at::Tensor& y, const at::Scalar& scale) {
  TORCH_CHECK(x.sizes() == y.sizes(), "x has the shape ", x.sizes(), ", but y has ", y.sizes());
  at::Tensor out = at::empty(x.sizes(), x.options());
  EXEC_NPU_CMD_EXT(aclnnAdd, x, y, scale, out);
  return out;
}

// cap * tanh(x / cap). On a card, aclnnSoftCap comes from an Ascend C project; on the emulator,
// from soft_cap_kernel.cpp.
at::Tensor soft_cap(const at::Tensor& x, double cap) {
  TORCH_CHECK_VALUE(cap > 0, "cap must be positive, not ", cap);
  at::Tensor out = at::empty(x.sizes(), x.options());
  EXEC_NPU_CMD_EXT(aclnnSoftCap, x, cap, out);
  return out;
}

}  // namespace

TORCH_LIBRARY(example, library) {
  library.def("scaled_add(Tensor x, Tensor y, Scalar scale) -> Tensor");
  library.def("soft_cap(Tensor x, float cap) -> Tensor");
}

TORCH_LIBRARY_IMPL(example, PrivateUse1, library) {
  library.impl("scaled_add", scaled_add);
  library.impl("soft_cap", soft_cap);
}
