// Pointwise kernels with one operand.
#include "abi/aclnn/pointwise.h"

#include <cmath>
#include <numbers>

#include "emulator/opapi/kernel.h"
#include "emulator/ops/pointwise/arithmetic.h"
#include "emulator/ops/pointwise/output_cast.h"

// Computes in the input's dtype.
#define UNARY(name, function)                                                                \
  KERNEL(name, [](In self, Out out) {                                                        \
    compute_then_cast(self.scalar_type(), out, [&](Out result) { function(result, self); }); \
  })

// Like UNARY, but an integer input is first cast to `dtype`, which may depend on `self` and `out`.
#define UNARY_OF_FLOATS(name, function, dtype)                                         \
  KERNEL(name, [](In self, Out out) {                                                  \
    const Tensor x = integers_as(dtype, self);                                         \
    compute_then_cast(x.scalar_type(), out, [&](Out result) { function(result, x); }); \
  })

namespace emu {
namespace {

Tensor integers_as(ScalarType dtype, In tensor) {
  const bool is_integer = c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/true);
  return is_integer ? converted(tensor, dtype) : tensor;
}

// Before CANN 9.1, the 950 composes Sinc and Signbit from other kernels, as the other chips do.
bool has_sinc_and_signbit_kernels() { return is_950() && operator_settings().cann_release >= 9.1; }

// The 950's kernel gives up on large arguments.
void tangent(Out out, In x) {
  if (!is_950() || x.is_complex() || x.scalar_type() == at::kDouble) {
    at::cpu::tan_out(out, x);
    return;
  }
  store(out, x.tan().masked_fill_(widened(x).abs() >= 1e7, NAN));
}

// In the composed form, pi and every intermediate value are rounded to the input's dtype.
void cardinal_sine(Out out, In x) {
  if (has_sinc_and_signbit_kernels()) return store(out, widened(x).sinc());
  const Tensor angle = x * rounded_to(x.scalar_type(), std::numbers::pi);
  store(out, (angle.sin() / angle).masked_fill_(x == 0, 1));
}

Tensor round_to_integers(In x, ScalarType dtype) {
  if (dtype != at::kDouble) return is_950() ? x.round() : x.round().add_(0.0);  // -0.0 becomes 0.0
  // The AI CPU rounds down and then adds 1, and takes a fraction that is almost a half for a tie.
  const Tensor below = x.floor();
  const Tensor fraction = x - below;
  return below + ((fraction > 0.5) | ((fraction >= 0.5 - 5e-15) & (below.remainder(2) == 1)));
}

void round_to_decimals(In self, int64_t decimals, Out out) {
  if (!self.is_floating_point() && decimals >= 0) return store(out, self);
  const double power = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const ScalarType dtype = self.scalar_type();
  if (dtype == at::kLong) {  // The AI CPU divides in int64, which truncates.
    return store(out, self - self.fmod(static_cast<int64_t>(std::min(power, 1e18))));
  }
  const Tensor x = widened(integers_as(at::kDouble, self));
  store(out, decimals == 0  ? round_to_integers(x, dtype)
             : decimals > 0 ? round_to_integers(x * power, dtype) / power
                            : round_to_integers(x / power, dtype) * power);
}

}  // namespace

UNARY(Ceil, at::cpu::ceil_out);
UNARY(Neg, at::cpu::neg_out);
UNARY(Sign, at::cpu::sgn_out);
UNARY(Trunc, at::cpu::trunc_out);

UNARY_OF_FLOATS(Acos, at::cpu::acos_out, at::kFloat);
UNARY_OF_FLOATS(Acosh, at::cpu::acosh_out, at::kFloat);
UNARY_OF_FLOATS(Asin, at::cpu::asin_out, at::kFloat);
UNARY_OF_FLOATS(Asinh, at::cpu::asinh_out, at::kFloat);
UNARY_OF_FLOATS(Atan, at::cpu::atan_out, at::kFloat);
UNARY_OF_FLOATS(Atanh, at::cpu::atanh_out, at::kFloat);
UNARY_OF_FLOATS(Cos, at::cpu::cos_out, at::kFloat);
UNARY_OF_FLOATS(Cosh, at::cpu::cosh_out, at::kFloat);
UNARY_OF_FLOATS(Erf, at::cpu::erf_out, at::kFloat);
UNARY_OF_FLOATS(Erfc, at::cpu::erfc_out, at::kFloat);
UNARY_OF_FLOATS(Erfinv, at::cpu::erfinv_out, at::kFloat);
UNARY_OF_FLOATS(Exp, at::cpu::exp_out, at::kFloat);
UNARY_OF_FLOATS(Exp2, at::cpu::exp2_out, at::kFloat);
UNARY_OF_FLOATS(Expm1, at::cpu::expm1_out, at::kFloat);
UNARY_OF_FLOATS(Log, at::cpu::log_out, at::kFloat);
UNARY_OF_FLOATS(Log10, at::cpu::log10_out, at::kFloat);
UNARY_OF_FLOATS(Log2, at::cpu::log2_out, at::kFloat);
UNARY_OF_FLOATS(Reciprocal, at::cpu::reciprocal_out, at::kFloat);
UNARY_OF_FLOATS(Sin, at::cpu::sin_out, at::kFloat);
UNARY_OF_FLOATS(Tanh, at::cpu::tanh_out, at::kFloat);
UNARY_OF_FLOATS(Sinc, cardinal_sine, at::kFloat);
UNARY_OF_FLOATS(Tan, tangent, at::kFloat);

UNARY_OF_FLOATS(Log1p, at::cpu::log1p_out, out.scalar_type());
UNARY_OF_FLOATS(Rsqrt, at::cpu::rsqrt_out, out.scalar_type());
UNARY_OF_FLOATS(Sigmoid, at::cpu::sigmoid_out, out.scalar_type());
UNARY_OF_FLOATS(Sinh, at::cpu::sinh_out, out.scalar_type());
UNARY_OF_FLOATS(Sqrt, at::cpu::sqrt_out,
                self.scalar_type() == at::kLong ? at::kDouble : at::kFloat);

KERNEL(Abs, [](In self, Out out) {
  if (self.scalar_type() == at::kBool) return store(out, self);
  if (self.scalar_type() == at::kComplexHalf) return store(out, self.to(at::kComplexFloat).abs());
  at::abs_out(out, self);
});
KERNEL(Floor, [](In self, Out out) {
  if (!self.is_floating_point()) return store(out, self);
  at::cpu::floor_out(out, self);
});
KERNEL(Frac, [](In self, Out out) {
  store(out, self.is_floating_point() ? self.frac() : at::zeros_like(self));
});
KERNEL(Round, [](In self, Out out) { round_to_decimals(self, 0, out); });
KERNEL(RoundDecimals, round_to_decimals);

KERNEL(BitwiseNot, [](In self, Out out) {
  if (!c10::isBarebonesUnsignedType(self.scalar_type())) {
    at::cpu::bitwise_not_out(out, self);
    return;
  }
  store(out, ~self.to(at::kLong));
});
KERNEL(LogicalNot, [](In self, Out out) { at::cpu::logical_not_out(out, self); });
KERNEL(IsFinite, [](In self, Out out) { store(out, at::isfinite(self)); });
KERNEL(IsNegInf, [](In self, Out out) { at::cpu::isneginf_out(out, self); });
KERNEL(IsPosInf, [](In self, Out out) { at::cpu::isposinf_out(out, self); });

// The composed form compares with zero, so it misses the sign of -0.0 and of NaN.
KERNEL(Signbit, [](In self, Out out) {
  if (!self.is_signed()) return void(out.zero_());
  store(out, has_sinc_and_signbit_kernels() ? self.signbit() : self < 0);
});

KERNEL(NanToNum, [](In self, float nan, float posinf, float neginf, Out out) {
  at::cpu::nan_to_num_out(out, self, nan, posinf, neginf);
});
KERNEL(AngleV2, [](In self, Out out) { store(out, integers_as(at::kFloat, self).angle()); });
KERNEL(Logit, [](In self, double eps, Out out) {
  store(out, at::logit(widened(self), eps >= 0 ? std::optional(eps) : std::nullopt));
});
KERNEL(LogitGrad, [](In self, In grad, double eps, Out out) {
  const Tensor x = widened(self);
  const float margin = eps >= 0 ? static_cast<float>(eps) : 0;
  store(out, at::where((x >= margin) & (x <= 1 - margin), widened(grad) / (x * (1 - x)),
                       eps >= 0 ? 0 : NAN));
});

IN_PLACE(Acos);
IN_PLACE(Acosh);
IN_PLACE(Asin);
IN_PLACE(Asinh);
IN_PLACE(Atan);
IN_PLACE(Atanh);
IN_PLACE(Cos);
IN_PLACE(Cosh);
IN_PLACE(Erf);
IN_PLACE(Erfc);
IN_PLACE(Erfinv);
IN_PLACE(Exp);
IN_PLACE(Exp2);
IN_PLACE(Expm1);
IN_PLACE(Floor);
IN_PLACE(Frac);
IN_PLACE(Log);
IN_PLACE(Log10);
IN_PLACE(Log1p);
IN_PLACE(Log2);
IN_PLACE(LogicalNot);
IN_PLACE(NanToNum);
IN_PLACE(Reciprocal);
IN_PLACE(RoundDecimals);
IN_PLACE(Rsqrt);
IN_PLACE(Sigmoid);
IN_PLACE(Sin);
IN_PLACE(Sinc);
IN_PLACE(Sinh);
IN_PLACE(Sqrt);
IN_PLACE(Tan);
IN_PLACE(Tanh);

}  // namespace emu
