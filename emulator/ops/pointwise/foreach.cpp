// The foreach kernels, which apply a pointwise operator or a norm to each tensor of a list.
#include "abi/aclnn/pointwise.h"

#include "emulator/ops/pointwise/arithmetic.h"

// `statement` computes `out`, the i-th of `outs`, from the i-th operands.
#define FOREACH(name, parameters, statement)       \
  KERNEL(name, [] parameters {                     \
    for (size_t i = 0; i < processed(outs); ++i) { \
      Tensor out = outs[i];                        \
      statement;                                   \
    }                                              \
  })

#define FOREACH_UNARY(name, function) \
  FOREACH(Foreach##name, (List x, List outs), at::function##_out(out, x[i]))

namespace emu {
namespace {

using List = TensorList;
using ScalarRef = const Scalar&;
namespace cpu = at::cpu;

// Before the 950, the tiling has room for 50 tensors, and silently leaves out the others.
size_t processed(List tensors) {
  return is_950() ? tensors.size() : std::min<size_t>(tensors.size(), 50);
}

// ATen keeps such an operand in float32 when it multiplies or divides a 16-bit tensor.
Tensor scalar_operand(ScalarRef value) { return at::native::wrapped_scalar_tensor(value); }

// Calls compute(result, self) in float32 if a 16-bit dtype cannot hold the scalar.
void keeping_scalar(ScalarRef scalar, Out out, In self, const auto& compute) {
  const ScalarType dtype = self.scalar_type();
  if (!c10::isReducedFloatingType(dtype) || rounded_to(dtype, scalar).equal(scalar.toDouble()))
    return void(compute(out, self));
  compute_as(at::kFloat, out, [&](Out result) { compute(result, widened(self)); });
}

void add_scalar(Out out, In self, ScalarRef scalar, int sign = 1) {
  keeping_scalar(scalar, out, self,
                 [&](Out result, In x) { cpu::add_out(result, x, scalar_operand(scalar), sign); });
}

void raise_each(Out out, In self, ScalarRef exponent) {
  keeping_scalar(exponent, out, self, [&](Out result, In x) {
    x.is_floating_point() ? cpu::pow_out(result, x, exponent)
                          : cpu::pow_out(result, x, scalar_operand(exponent));
  });
}

// Before the 950, the product is rounded if the tensors are float16.
void subtract_lists(Out out, In self, In other, ScalarRef alpha) {
  if (out.scalar_type() == at::kHalf && !is_950() && !is_one(alpha))
    return subtract_scaled(out, self, other * alpha, 1);
  subtract_scaled(out, self, other, alpha);
}

// Before the 950, the scalar passes through float32 even for int32 tensors.
void add_products(Out out, In self, In first, In second, ScalarRef value) {
  const bool narrows = out.scalar_type() == at::kInt && !is_950();
  cpu::addcmul_out(out, self, first, second,
                   narrows ? rounded_to(at::kInt, rounded_to(at::kFloat, value)) : value);
}

// Before the 950, the entry for a list of scalars computes in float16 throughout.
void add_quotients(Out out, In self, In first, In second, ScalarRef value) {
  if (out.scalar_type() == at::kHalf && !is_950())
    return add_quotient_in_steps(out, self, first, second, value);
  cpu::addcdiv_out(out, self, first, second, value);
}

// Before the 950, three kernels use formulas that lose small values or the sign of zero. They
// compute bfloat16 in float32, but float16 as it is.
Tensor as_computed(In self) { return self.scalar_type() == at::kHalf ? self : widened(self); }

void negate_each(Out out, In self) {
  is_950() ? cpu::neg_out(out, self) : cpu::sub_out(out, scalar_operand(0), self);
}

void expm1_each(Out out, In self) {
  out.copy_(is_950() ? self.expm1() : as_computed(self).exp().sub_(1));
}

void log1p_each(Out out, In self) {
  out.copy_(is_950() ? self.log1p() : as_computed(self).add(1).log_());
}

// Any order but 1 gives the Euclidean norm, except that the 950 also knows infinity.
void take_norms(List x, ScalarRef order, List outs) {
  const double given = order.toDouble();
  const double taken = is_950() && given == INFINITY ? given : std::trunc(given) == 1 ? 1 : 2;
  for (size_t i = 0; i < outs.size(); ++i) outs[i].copy_(cpu::linalg_vector_norm(x[i], taken));
}

Tensor rounded_in_mode(In self, int64_t mode) {
  TORCH_CHECK(mode != 6, "roundMode 6, which rounds to odd, is not emulated");
  // clang-format off
  switch (mode) {
    case 1: return self.round();
    case 2: return self.floor();
    case 3: return self.ceil();
    case 4: return at::where(self.frac().abs() == 0.5, self.trunc() + self.sign(), self.round());
    case 5: return self.trunc();
    case 7: return self.frac();
    default: return self;
  }
  // clang-format on
}

}  // namespace

FOREACH(ForeachAddScalarV2, (List x, ScalarRef s, List outs),
        add_scalar(out, x[i], rounded_if_half_before_950(out, s)));
FOREACH(ForeachMulScalarV2, (List x, ScalarRef s, List outs),
        cpu::mul_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s))));
FOREACH(ForeachDivScalarV2, (List x, ScalarRef s, List outs),
        cpu::div_out(out, x[i], scalar_operand(rounded_if_half(out, s))));
FOREACH(ForeachAddScalarList, (List x, Scalars s, List outs),
        add_scalar(out, x[i], rounded_if_half_before_950(out, s.at(i))));
FOREACH(ForeachMulScalarList, (List x, Scalars s, List outs),
        cpu::mul_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s.at(i)))));
FOREACH(ForeachDivScalarList, (List x, Scalars s, List outs),
        cpu::div_out(out, x[i], scalar_operand(rounded_if_half_before_950(out, s.at(i)))));
FOREACH(ForeachSqrt, (List x, List outs), cpu::sqrt_out(out, x[i]));
FOREACH(ForeachNeg, (List x, List outs), negate_each(out, x[i]));
FOREACH(ForeachZeroInplace, (List outs), cpu::zero_(out));
FOREACH(ForeachAddListV2, (List x, List y, ScalarRef alpha, List outs),
        add_scaled(out, x[i], y[i], rounded_if_half(out, alpha)));
FOREACH(ForeachSubListV2, (List x, List y, ScalarRef alpha, List outs),
        subtract_lists(out, x[i], y[i], rounded_if_half(out, alpha)));
FOREACH(ForeachMulList, (List x, List y, List outs), multiply(out, x[i], y[i]));
FOREACH(ForeachDivList, (List x, List y, List outs), divide(out, x[i], y[i]));
FOREACH(ForeachMaximumList, (List x, List y, List outs), cpu::maximum_out(out, x[i], y[i]));
FOREACH(ForeachLerpScalar, (List x, List y, ScalarRef s, List outs),
        cpu::lerp_out(out, x[i], y[i], s));
FOREACH(ForeachAddcmulScalarV2, (List x, List y, List z, ScalarRef s, List outs),
        add_products(out, x[i], y[i], z[i], rounded_if_half_before_950(out, s)));
FOREACH(ForeachAddcdivScalarV2, (List x, List y, List z, ScalarRef s, List outs),
        cpu::addcdiv_out(out, x[i], y[i], z[i], rounded_if_half(out, s)));
KERNEL(ForeachNorm, take_norms);
FOREACH(ForeachExpm1, (List x, List outs), expm1_each(out, x[i]));
FOREACH(ForeachLog1p, (List x, List outs), log1p_each(out, x[i]));

FOREACH_UNARY(Abs, abs);
FOREACH_UNARY(Acos, acos);
FOREACH_UNARY(Asin, asin);
FOREACH_UNARY(Atan, atan);
FOREACH_UNARY(Cos, cos);
FOREACH_UNARY(Cosh, cosh);
FOREACH_UNARY(Erf, erf);
FOREACH_UNARY(Erfc, erfc);
FOREACH_UNARY(Exp, exp);
FOREACH_UNARY(Log, log);
FOREACH_UNARY(Log10, log10);
FOREACH_UNARY(Log2, log2);
FOREACH_UNARY(Reciprocal, reciprocal);
FOREACH_UNARY(Sigmoid, sigmoid);
FOREACH_UNARY(Sign, sign);
FOREACH_UNARY(Sin, sin);
FOREACH_UNARY(Sinh, sinh);
FOREACH_UNARY(Tan, tan);
FOREACH_UNARY(Tanh, tanh);

FOREACH(ForeachCopy, (List x, List outs), out = out.copy_(x[i]));
FOREACH(ForeachRoundOffNumberV2, (List x, ScalarRef mode, List outs),
        out = out.copy_(rounded_in_mode(x[i], mode.toLong())));
FOREACH(ForeachSubScalarV2, (List x, ScalarRef s, List outs),
        add_scalar(out, x[i], rounded_if_half(out, s), -1));
FOREACH(ForeachMaximumScalarV2, (List x, ScalarRef s, List outs),
        cpu::clamp_min_out(out, x[i], rounded_to(out.scalar_type(), s)));
FOREACH(ForeachMinimumScalarV2, (List x, ScalarRef s, List outs),
        cpu::clamp_max_out(out, x[i], rounded_to(out.scalar_type(), s)));
FOREACH(ForeachPowScalarV2, (List x, ScalarRef s, List outs),
        raise_each(out, x[i], rounded_if_half(out, s)));
FOREACH(ForeachPowScalarAndTensor, (ScalarRef s, List x, List outs), cpu::pow_out(out, s, x.at(i)));
FOREACH(ForeachSubScalarList, (List x, Scalars s, List outs),
        add_scalar(out, x[i], rounded_if_half_before_950(out, s.at(i)), -1));
FOREACH(ForeachMaximumScalarList, (List x, Scalars s, List outs),
        cpu::clamp_min_out(out, x[i], rounded_to(out.scalar_type(), s.at(i))));
FOREACH(ForeachMinimumScalarList, (List x, Scalars s, List outs),
        cpu::clamp_max_out(out, x[i], rounded_to(out.scalar_type(), s.at(i))));
FOREACH(ForeachPowScalarList, (List x, Scalars s, List outs),
        raise_each(out, x[i], rounded_if_half(out, s.at(i))));
FOREACH(ForeachMinimumList, (List x, List y, List outs), cpu::minimum_out(out, x[i], y[i]));
FOREACH(ForeachPowList, (List x, List y, List outs), cpu::pow_out(out, x[i], y[i]));
FOREACH(ForeachLerpList, (List x, List y, List z, List outs), cpu::lerp_out(out, x[i], y[i], z[i]));
FOREACH(ForeachAddcmulScalarList, (List x, List y, List z, In s, List outs),
        add_products(out, x[i], y[i], z[i], s[static_cast<int64_t>(i)].item()));
FOREACH(ForeachAddcdivScalarList, (List x, List y, List z, In s, List outs),
        add_quotients(out, x[i], y[i], z[i], s[static_cast<int64_t>(i)].item()));

}  // namespace emu
