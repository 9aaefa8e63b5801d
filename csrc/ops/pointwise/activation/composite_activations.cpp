// The vendor's activations that are composites of ATen operators, from which they inherit their
// derivatives and meta kernels.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

Tensor fast_gelu(In self) {
  const Tensor wide = self.to(accumulation_type(self));
  return (wide * (wide * 1.702).sigmoid()).to(self.scalar_type());
}

// Returns one half times the GELU of the other half, and that GELU.
std::tuple<Tensor, Tensor> gated_gelu(In self, int64_t dim, int64_t approximate,
                                      bool activate_left) {
  TORCH_CHECK(self.sym_size(dim) % 2 == 0, "npu_geglu needs an even size in dimension ", dim,
              ", but got ", self.sym_sizes());
  TORCH_CHECK(approximate == 0 || approximate == 1,
              "approximate must be 0 (none) or 1 (tanh), not ", approximate);
  const auto halves = self.tensor_split(2, dim);
  const Tensor gate = at::gelu(halves[activate_left ? 0 : 1], approximate == 1 ? "tanh" : "none");
  return {halves[activate_left ? 1 : 0] * gate, gate};
}

constexpr Schema kGelu("npu_gelu(Tensor self, *, str approximate='none') -> Tensor");

// ATen's gelu and gelu_backward already call the CANN entries for these two.
Results vendor_gelu(Arguments<kGelu> a) {
  return {at::gelu(a.tensor("self"), a.text("approximate"))};
}

constexpr Schema kGeluBackward(R"(
    npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor)");

Results vendor_gelu_backward(Arguments<kGeluBackward> a) {
  return {at::gelu_backward(a.tensor("grad_output"), a.tensor("self"), a.text("approximate"))};
}

}  // namespace

NPU_OPERATORS {
  library.def("fast_gelu(Tensor self) -> Tensor", fast_gelu);
  library.def("npu_fast_gelu(Tensor self) -> Tensor", fast_gelu);
  library.def(
      "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, "
      "Tensor)",
      gated_gelu);
  library.def("npu_mish(Tensor self) -> Tensor", at::mish);
  library.def("npu_silu(Tensor self) -> Tensor", at::silu);
  library.def("npu_silu_(Tensor(a!) self) -> Tensor(a!)", at::silu_);
  define_composite<kGelu, vendor_gelu>(library);
  define_composite<kGeluBackward, vendor_gelu_backward>(library);
}

}  // namespace npu
