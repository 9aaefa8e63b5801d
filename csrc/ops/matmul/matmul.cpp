// mm, bmm, addmm and the other matmuls of ATen, with dot, cross and matrix_exp.
#include "abi/aclnn/matmul.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include <cfloat>
#include <cmath>

#include <ATen/native/LinearAlgebraUtils.h>
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/scalars.h"
#include "csrc/launch/settings.h"
#include "csrc/ops/matmul/matrices.h"

namespace npu {

namespace {

void check_same_dtype(In left, In right) {
  TORCH_CHECK(left.dtype() == right.dtype(),
              "expected mat1 and mat2 to have the same dtype, but got: ", left.dtype(),
              " != ", right.dtype());
}

// Computes a matmul in a dtype that the cube unit lacks.
Tensor composed_matmul(In left, In right) {
  TORCH_CHECK_NOT_IMPLEMENTED(left.scalar_type() != at::kBool,
                              "Matmul is not implemented for 'Bool'");
  if (left.is_complex()) {
    const auto [a, b, c, d] =
        std::tuple(at::real(left), at::imag(left), at::real(right), at::imag(right));
    return at::complex(a.matmul(c).sub_(b.matmul(d)), a.matmul(d).add_(b.matmul(c)));
  }
  const ScalarType dtype = accumulation_type(left);
  const Tensor sums = empty_on(left, ending_in(left.sizes(), right.size(-1)), dtype).zero_();
  const int64_t step = items_per_chunk(sums.numel());
  const auto columns = left.to(dtype).unsqueeze(-1).split(step, -2);
  const auto rows = right.to(dtype).unsqueeze(-3).split(step, -2);
  for (size_t i = 0; i < rows.size(); ++i) sums.add_((columns[i] * rows[i]).sum(-2, false, dtype));
  return sums.to(left.scalar_type());
}

// Whether to try the entries for FRACTAL_NZ weights. They expect float32 in narrower strips than
// ours, and before CANN 9.1 they round a float32 output to 16 bits.
bool suits_fractal_entry(In weight, In out) {
  return is_whole_fractal_matrix(weight) && is_16_bit_float(out.scalar_type());
}

// The output has the operands' dtype, or float32 if that is a 16-bit float.
template <auto& kEntry>
void run_matmul(In left, In right, Out out) {
  check_same_dtype(left, right);
  if (left.size(-1) == 0) return void(out.zero_());
  const int8_t math_type = matmul_setting.math_type();
  if (suits_fractal_entry(right, out) &&
      try_launch<Launch::kExactly>(aclnn::MatmulWeightNz, left, right, out, math_type))
    return;
  if (!try_launch(kEntry, left, right, out, math_type)) out.copy_(composed_matmul(left, right));
}

// CANN takes a factor that is this small for 0.
bool is_tiny(const Scalar& factor) {
  return factor.isFloatingPoint() && std::abs(factor.toDouble()) <= FLT_EPSILON;
}

// With beta = 0, `self` is ignored, even if it holds NaN.
bool ignores_self(const Scalar& beta) {
  return beta.equal(0) || (beta.isBoolean() && !beta.toBool());
}

template <auto& kEntry, auto& kMatmulEntry>
void multiply_and_add(In self, In left, In right, const Scalar& beta, const Scalar& alpha,
                      Out out) {
  const ScalarType dtype = accumulation_type(out);
  if (ignores_self(beta)) {
    run_matmul<kMatmulEntry>(left, right, out);
    if (!alpha.equal(1)) out.mul_(fit(alpha, dtype));
    return;
  }
  const int8_t math_type = matmul_setting.math_type();
  if (left.size(-1) > 0 && !is_tiny(beta) && (alpha.equal(0) || !is_tiny(alpha))) {
    if (suits_fractal_entry(right, out) &&
        try_launch<Launch::kExactly>(aclnn::AddmmWeightNz, self, left, right, beta, alpha, out,
                                     math_type))
      return;
    if (try_launch(kEntry, self, left, right, beta, alpha, out, math_type)) return;
  }
  const Tensor product = empty_on(out, out.sizes());
  run_matmul<kMatmulEntry>(left, right, product);
  out.copy_(product.mul_(fit(alpha, dtype)).add_(self, fit(beta, dtype)));
}

// Whether one kernel computes the result: the cube unit can only add a row of biases to its sums.
bool is_single_kernel(In self, const Scalar& beta, const Scalar& alpha, In out) {
  const bool is_bias = out.dim() == 2 && self.dim() > 0 && self.numel() == self.size(-1) &&
                       self.numel() == out.size(1);
  return alpha.equal(1) && (ignores_self(beta) || (beta.equal(1) && is_bias));
}

template <auto& kEntry, auto& kMatmulEntry>
void run_addmm(In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out) {
  check_same_dtype(left, right);
  if (!at::is_expandable_to(self.sizes(), out.sizes())) self.expand_as(out);  // throws
  if (!ignores_self(beta) && out.numel() > 1) at::assert_no_partial_overlap(out, self);
  if (!is_16_bit_float(out.scalar_type()) || is_single_kernel(self, beta, alpha, out))
    return multiply_and_add<kEntry, kMatmulEntry>(self, left, right, beta, alpha, out);
  // Between its kernels, CANN rounds to the output's dtype. In float16 the product could overflow
  // before alpha scales it down.
  const Tensor wide = empty_on(out, out.sizes(), at::kFloat);
  multiply_and_add<kEntry, kMatmulEntry>(ignores_self(beta) ? self : self.to(at::kFloat), left,
                                         right, beta, alpha, wide);
  out.copy_(wide);
}

// ATen's meta class for baddbmm copies self into the result, which CANN does not need.
struct BaddbmmMeta : at::meta::structured_bmm {
  void meta(In self, In left, In right, const Scalar& /*beta*/, const Scalar& /*alpha*/) {
    TORCH_CHECK(self.dtype() == left.dtype(), "Input dtypes must be the same, got: input ",
                self.dtype(), ", batch1: ", left.dtype(), ", batch2: ", right.dtype());
    structured_bmm::meta(left, right);
  }
};

void addmv(In self, In matrix, In vector, const Scalar& beta, const Scalar& alpha, Out out) {
  run_addmm<aclnn::Addmm, aclnn::Mm>(self.reshape({-1, 1}), matrix, vector.unsqueeze(1), beta,
                                     alpha, out.unsqueeze(1));
}

Tensor dot(In left, In right) {
  TORCH_CHECK(left.dim() == 1 && right.dim() == 1, "1D tensors expected, but got ", left.dim(),
              "D and ", right.dim(), "D tensors");
  TORCH_CHECK(left.dtype() == right.dtype(),
              "dot : expected both vectors to have same dtype, but found ", left.scalar_type(),
              " and ", right.scalar_type());
  TORCH_CHECK(left.numel() == right.numel(), "inconsistent tensor size, expected tensor [",
              left.numel(), "] and src [", right.numel(), "] to have the same number of elements");
  const ScalarType wide = accumulation_type(left);
  return (left.to(wide) * right.to(wide)).sum(wide).to(left.scalar_type());
}

Tensor addbmm(In self, In left, In right, const Scalar& beta, const Scalar& alpha) {
  TORCH_CHECK(left.dim() == 3 && right.dim() == 3, "batch1 and batch2 must be 3D tensors");
  TORCH_CHECK(left.size(0) == right.size(0),
              "batch1 and batch2 must have same number of batches, got ", left.size(0), " and ",
              right.size(0));
  TORCH_CHECK(left.size(2) == right.size(1), "Incompatible matrix sizes for bmm (", left.size(1),
              "x", left.size(2), " and ", right.size(1), "x", right.size(2), ")");
  return at::addmm(self, left.transpose(0, 1).flatten(1), right.flatten(0, 1), beta, alpha);
}

Tensor int_mm(In left, In right) {
  TORCH_CHECK(left.scalar_type() == at::kChar && right.scalar_type() == at::kChar,
              "_int_mm: Expected int8 operands, but got ", left.scalar_type(), " and ",
              right.scalar_type());
  return at::mm(left.to(at::kInt), right.to(at::kInt));
}

Tensor to_out_dtype(In operand, ScalarType dtype) {
  TORCH_CHECK(dtype == operand.scalar_type() || dtype == accumulation_type(operand),
              "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
  return operand.to(dtype);
}

void define_with_out_dtype() {
  using ScalarRef = const Scalar&;
  define(
      "mm.dtype", +[](In a, In b, ScalarType dtype) {
        return at::mm(to_out_dtype(a, dtype), to_out_dtype(b, dtype));
      });
  define(
      "bmm.dtype", +[](In a, In b, ScalarType dtype) {
        return at::bmm(to_out_dtype(a, dtype), to_out_dtype(b, dtype));
      });
  define(
      "addmm.dtype", +[](In self, In a, In b, ScalarType dtype, ScalarRef beta, ScalarRef alpha) {
        return at::addmm(to_out_dtype(self, dtype), to_out_dtype(a, dtype), to_out_dtype(b, dtype),
                         beta, alpha);
      });
  define(
      "baddbmm.dtype", +[](In self, In a, In b, ScalarType dtype, ScalarRef beta, ScalarRef alpha) {
        return at::baddbmm(to_out_dtype(self, dtype), to_out_dtype(a, dtype),
                           to_out_dtype(b, dtype), beta, alpha);
      });
}

// Scaling and squaring: each matrix is halved until a short Taylor series is accurate, and the sum
// is squared once for each halving.
Tensor matrix_exp(In self) {
  at::native::squareCheckInputs(self, "linalg.matrix_exp");
  at::native::checkFloatingOrComplex(self, "linalg.matrix_exp");
  if (self.numel() == 0) return self.clone();
  const ExactMatmulGuard exact;
  const Tensor wide = self.to(accumulation_type(self));
  const Tensor norms = wide.abs().sum(-2, /*keepdim=*/true).amax(-1, /*keepdim=*/true);
  const Tensor halvings = norms.log2().ceil_().nan_to_num_(0, 0, 0).clamp_min_(0);
  const Tensor small = wide * (-halvings).exp2();
  const Tensor identity = identity_like(wide);
  Tensor sum = identity;
  for (int term = norms.scalar_type() == at::kFloat ? 11 : 19; term > 0; --term)
    sum = small.matmul(sum).div_(term).add_(identity);
  for (auto left = halvings.max().item<int64_t>(); left > 0; --left)
    sum = at::where(halvings >= left, sum.matmul(sum), sum);
  return sum.to(self.scalar_type());
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_mm>("mm", Body<run_matmul<aclnn::Mm>>());
  define_structured<meta::structured_bmm>("bmm", Body<run_matmul<aclnn::BatchMatMul>>());
  define_structured<meta::structured_addmm>("addmm", Body<run_addmm<aclnn::Addmm, aclnn::Mm>>());
  define_structured<BaddbmmMeta>("baddbmm", Body<run_addmm<aclnn::Baddbmm, aclnn::BatchMatMul>>());
  define_structured<meta::structured_addmv>("addmv", Body<addmv>());
  define("dot", dot);

  define("vdot", +[](In left, In right) { return npu::dot(left.conj(), right); });
  define("addbmm", addbmm);
  define("_int_mm", int_mm);
  define(
      "_addmm_activation",
      +[](In self, In left, In right, const Scalar& beta, const Scalar& alpha, bool gelu) {
        const Tensor sum = at::addmm(self, left, right, beta, alpha);
        return gelu ? at::gelu(sum) : sum.relu();
      });
  define_with_out_dtype();

  define("linalg_matrix_exp", matrix_exp);
  define_structured<meta::structured_linalg_cross>(
      "linalg_cross", [](In self, In other, int64_t dim, Out out) {
        check_same_dtype(self, other);
        at::assert_no_overlap(out, self);
        at::assert_no_overlap(out, other);
        launch(aclnn::LinalgCross, self, other, wrap(dim, self), out);
      });
}

}  // namespace npu
