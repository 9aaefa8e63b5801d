// Pointwise operators of one operand.
#include "abi/aclnn/pointwise.h"

#include <numbers>
#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/scalars.h"

#define UNARY(name, ...) define_structured<at::meta::structured_##name>(#name, __VA_ARGS__())

namespace npu {
namespace {

template <auto& kEntry>
struct Rounding {
  void operator()(In self, Out out) const {
    if (self.is_floating_point()) return launch(kEntry, self, out);
    out.copy_(self);
  }
};

template <int kSign>
struct IsInfinity {
  void operator()(In self, Out out) const {
    if (!self.is_floating_point()) return void(out.zero_());
    const Scalar infinity = kSign * std::numeric_limits<double>::infinity();
    // The entry compares float64 with a tolerance, which the operator avoids.
    if (self.scalar_type() == at::kDouble) return void(out.copy_(self == infinity));
    launch(aclnn::EqScalar, self, infinity, out);
  }
};

Tensor& abs_out(In self, Tensor& out) {
  TORCH_CHECK(self.scalar_type() != at::kBool, "\"abs\" not implemented for 'Bool'");
  at::TensorIteratorConfig()
      .add_output(out)
      .add_const_input(self)
      .check_all_same_dtype(!self.is_complex())
      .build();
  if (!self.is_complex()) {
    launch(aclnn::Abs, self, out);
  } else if (!try_launch(aclnn::Abs, self, out)) {
    out.copy_(at::hypot(at::real(self), at::imag(self)));
  }
  return out;
}

Tensor abs(In self) {
  Tensor out = empty_as(self, c10::toRealValueType(self.scalar_type()));
  return abs_out(self, out);
}

Tensor& logical_not(In self, Tensor& out) {
  at::TensorIteratorConfig()
      .add_output(out)
      .add_const_input(self)
      .check_all_same_dtype(false)
      .build();
  launch(aclnn::LogicalNot, as_dtype(self, self.is_complex() ? at::kBool : self.scalar_type()),
         out);
  return out;
}

using OptionalDouble = std::optional<double>;

void nan_to_num(In self, OptionalDouble nan, OptionalDouble high, OptionalDouble low, Out out) {
  if (c10::isIntegralType(self.scalar_type(), /*includeBool=*/true)) return void(out.copy_(self));
  if (self.is_complex())
    return nan_to_num(at::view_as_real(self), nan, high, low, at::view_as_real(out));
  const ScalarType dtype = self.scalar_type();
  const double largest = dtype == at::kHalf       ? double{std::numeric_limits<at::Half>::max()}
                         : dtype == at::kBFloat16 ? double{std::numeric_limits<at::BFloat16>::max()}
                         : dtype == at::kFloat    ? std::numeric_limits<float>::max()
                                                  : std::numeric_limits<double>::max();
  const double for_nan = nan.value_or(0);
  const double for_high = high.value_or(largest);
  const double for_low = low.value_or(-largest);
  // CANN's replacements are float32, and the 310P lacks the entry.
  if (dtype != at::kDouble &&
      try_launch(aclnn::NanToNum, self, static_cast<float>(for_nan), static_cast<float>(for_high),
                 static_cast<float>(for_low), out)) {
    return;
  }
  out.copy_(self.masked_fill(self.isnan(), converted(for_nan, dtype))
                .masked_fill_(self.isposinf(), converted(for_high, dtype))
                .masked_fill_(self.isneginf(), converted(for_low, dtype)));
}

// For float64, CANN may round up a fraction just below a half, and it drops the sign of a zero.
void round_to_nearest(In self, Out out) {
  if (self.scalar_type() != at::kDouble) return Rounding<aclnn::Round>()(self, out);
  const Tensor rounded = empty_as(self);
  launch(aclnn::Round, self, rounded);
  out.copy_(at::copysign(at::where(rounded - self > 0.5, rounded - 1, rounded), self));
}

// CANN compares with zero, which misses the sign of -0.0 and of NaN, so it is given the bits.
void sign_bit(In self, Out out) {
  if (!self.is_floating_point()) return launch(aclnn::Signbit, self, out);
  const Tensor bits = as_integers(self);
  // Only the slow AI CPU compares int16.
  launch(aclnn::Signbit, as_dtype(bits, self.itemsize() == 2 ? at::kInt : bits.scalar_type()), out);
}

// CANN would round pi and the product with it to a 16-bit dtype.
void cardinal_sine(Iterator iterator, In self, Out out) {
  launch(aclnn::Sinc,
         as_dtype(*promoted(iterator, self), at::toOpMathType(iterator.common_dtype())), out);
}

Tensor composed_tan(In x) { return x.sin().div_(x.cos()); }

// The 950's kernel returns NaN for an argument of 1e7 or more, which float16 cannot reach.
void tangent(Iterator iterator, In self, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  if (chip().is_950 && (dtype == at::kFloat || dtype == at::kBFloat16))
    return Formula<composed_tan>()(iterator, self, out);
  Pointwise<aclnn::Tan>()(iterator, self, out);
}

void truncate(In self, Out out) {
  if (self.scalar_type() != at::kDouble) return Rounding<aclnn::Trunc>()(self, out);
  out.copy_(at::where(self < 0, self.ceil(), self.floor()));
}

void fraction(In self, Out out) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "\"frac\" not implemented for ",
                              self.scalar_type());
  if (!try_launch(aclnn::Frac, self, out)) out.copy_(self - self.trunc());
}

Tensor composed_expm1(In x) {
  return at::where(x.abs() < 1, (x / 2).exp() * (x / 2).sinh() * 2, x.exp() - 1);
}

Tensor composed_exp2(In x) { return (x * std::numbers::ln2).exp(); }

// The factor x / (sum - 1) corrects for the rounding of 1 + x.
Tensor composed_log1p(In x) {
  const Tensor sum = x + 1;
  return at::where(sum == 1, x, at::where(x.abs() < 1, sum.log() * (x / (sum - 1)), sum.log()));
}

Tensor composed_tanh(In x) {
  const Tensor real = at::real(x);
  return at::where(real.abs() > 20, real.sign(), x.sinh() / x.cosh());
}

void round_to_decimals(In self, int64_t decimals, Out out) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(),
                              "\"round\" with decimals not implemented for ", self.scalar_type());
  if (self.scalar_type() != at::kDouble) return launch(aclnn::RoundDecimals, self, decimals, out);
  // The power is a tensor, since a division by a scalar may multiply by its reciprocal.
  const Tensor power =
      at::full({}, std::pow(10.0, std::abs(static_cast<double>(decimals))), self.options());
  out.copy_(decimals < 0 ? (self / power).round_() * power : (self * power).round_() / power);
}

void logit(Iterator iterator, In self, OptionalDouble eps, Out out) {
  launch(aclnn::Logit, promoted(iterator, self), eps.value_or(-1), out);
}

void logit_backward(Iterator iterator, In grad, In self, OptionalDouble eps, Out out) {
  const auto [grads, points] = std::pair(promoted(iterator, grad), promoted(iterator, self));
  launch(aclnn::LogitGrad, points->expand_as(out), grads->expand_as(out), eps.value_or(-1), out);
}

Tensor angle(In self) {
  Tensor out = empty_as(self, c10::toRealValueType(at::result_type(self, 1.0)));
  const bool has_kernel =
      out.scalar_type() != at::kDouble && self.scalar_type() != at::kComplexHalf;
  if (has_kernel && try_launch(aclnn::AngleV2, self, out)) return out;
  if (self.is_complex()) return at::atan2(at::imag(self), at::real(self));
  const Tensor real = self.to(out.scalar_type());
  return at::where(real.isnan(), real, out.zero_().masked_fill_(real < 0, std::numbers::pi));
}

Tensor& conjugate(In self, Tensor& out) {
  at::TensorIterator::unary_op(out, self);
  out.copy_(self.conj());
  return out;
}

// The exponent is read from the bits, after subnormal numbers are scaled into the normal range.
std::tuple<Tensor, Tensor> composed_frexp(In self) {
  TORCH_CHECK(self.is_floating_point(), "torch.frexp() only supports floating-point dtypes");
  constexpr int64_t kFraction = (int64_t{1} << 52) - 1;
  const Tensor wide = self.to(at::kDouble);
  const Tensor tiny = wide.abs() < 0x1p-1000;
  const Tensor bits = as_integers(at::where(tiny, wide * 0x1p64, wide));
  const Tensor ordinary = wide.isfinite() & (wide != 0);
  const Tensor exponent = (at::bitwise_right_shift(bits, 52) & 0x7ff) - 1022 - tiny * 64;
  const Tensor mantissa = (bits & (INT64_MIN | kFraction)) | (int64_t{1022} << 52);
  return {at::where(ordinary, mantissa.view(at::kDouble), wide).to(self.scalar_type()),
          (exponent * ordinary).to(at::kInt)};
}

std::tuple<Tensor&, Tensor&> frexp(In self, Tensor& mantissa, Tensor& exponent) {
  const auto [found_mantissa, found_exponent] = composed_frexp(self);
  return {copy_to_out(found_mantissa, mantissa), copy_to_out(found_exponent, exponent)};
}

}  // namespace

ATEN_KERNELS {
  UNARY(bitwise_not, Pointwise<aclnn::BitwiseNot>);
  UNARY(ceil, Rounding<aclnn::Ceil>);
  UNARY(cos, Pointwise<aclnn::Cos>);
  UNARY(erf, Pointwise<aclnn::Erf>);
  UNARY(erfinv, Pointwise<aclnn::Erfinv>);
  UNARY(exp, Pointwise<aclnn::Exp>);
  UNARY(exp2, PointwiseOrFormula<aclnn::Exp2, composed_exp2>);
  UNARY(expm1, PointwiseOrFormula<aclnn::Expm1, composed_expm1>);
  UNARY(floor, Rounding<aclnn::Floor>);
  UNARY(log, Pointwise<aclnn::Log>);
  UNARY(log10, Pointwise<aclnn::Log10>);
  UNARY(log1p, PointwiseOrFormula<aclnn::Log1p, composed_log1p>);
  UNARY(log2, Pointwise<aclnn::Log2>);
  UNARY(neg, Pointwise<aclnn::Neg>);
  UNARY(reciprocal, Pointwise<aclnn::Reciprocal>);
  UNARY(round, Body<round_to_nearest>);
  UNARY(rsqrt, Pointwise<aclnn::Rsqrt>);
  UNARY(sgn, Pointwise<aclnn::Sign>);
  UNARY(sigmoid, Pointwise<aclnn::Sigmoid>);
  UNARY(sign, Pointwise<aclnn::Sign>);
  UNARY(sin, Pointwise<aclnn::Sin>);
  UNARY(sqrt, Pointwise<aclnn::Sqrt>);
  UNARY(tanh, PointwiseOrFormula<aclnn::Tanh, composed_tanh>);
  UNARY(trunc, Body<truncate>);

  UNARY(isneginf, IsInfinity<-1>);
  UNARY(isposinf, IsInfinity<1>);

  define("abs", abs);
  define("abs.out", abs_out);
  define("logical_not.out", logical_not);
  define("isnan", +[](In self) { return at::ne(self, self); });
  define_structured<UnaryMeta<OptionalDouble, OptionalDouble, OptionalDouble>>("nan_to_num",
                                                                               Body<nan_to_num>());

  UNARY(acos, Pointwise<aclnn::Acos>);
  UNARY(acosh, Pointwise<aclnn::Acosh>);
  UNARY(asin, Pointwise<aclnn::Asin>);
  UNARY(asinh, Pointwise<aclnn::Asinh>);
  UNARY(atan, Pointwise<aclnn::Atan>);
  UNARY(atanh, Pointwise<aclnn::Atanh>);
  UNARY(cosh, Pointwise<aclnn::Cosh>);
  UNARY(erfc, Pointwise<aclnn::Erfc>);
  UNARY(signbit, Body<sign_bit>);
  UNARY(sinc, Body<cardinal_sine>);
  UNARY(sinh, Pointwise<aclnn::Sinh>);
  UNARY(tan, Body<tangent>);
  UNARY(frac, Body<fraction>);
  UNARY(logit_backward, Body<logit_backward>);
  define_structured<at::meta::structured_round_decimals>("round.decimals",
                                                         Body<round_to_decimals>());
  define_structured<UnaryFloatMeta<OptionalDouble>>("logit", Body<logit>());
  define("angle", angle);
  define("conj_physical.out", conjugate);
  define("frexp.Tensor_out", frexp);
}

}  // namespace npu
