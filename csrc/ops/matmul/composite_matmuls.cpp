// The vendor's matmuls that are composites of ATen operators.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

Results add_product_in_float32(Arguments& a) {
  for (const char* name : {"x", "weight", "C"}) a.check_rank(name, 2, 2);
  Tensor sum = a.tensor("C");
  a.check(sum.scalar_type() == at::kFloat, "C must be float32, not ", sum.scalar_type());
  sum.addmm_(a.tensor("x").t().to(at::kFloat), a.tensor("weight").to(at::kFloat));
  return {};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def("npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", at::linear);
  library.def(
      "npu_bmmV2(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor",
      +[](In left, In right, IntArrayRef sizes) {
        const Tensor product = left.matmul(right);
        return sizes.empty() ? product : product.reshape(sizes);
      });
}

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_composite(library, "_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()",
                   add_product_in_float32);
}

}  // namespace npu
