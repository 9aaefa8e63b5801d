// The vendor's matmuls that are composites of ATen operators.
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kMatmulAddFp32(R"(
    _npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ())");

Results matmul_add_fp32(Arguments<kMatmulAddFp32> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("weight", 2, 2);
  a.check_rank("C", 2, 2);
  In sum = a.tensor("C");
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
        const Tensor out = left.matmul(right);
        return sizes.empty() ? out : out.reshape(sizes);
      });
}

TORCH_LIBRARY_FRAGMENT(atb, library) { define_composite<kMatmulAddFp32, matmul_add_fp32>(library); }

}  // namespace npu
