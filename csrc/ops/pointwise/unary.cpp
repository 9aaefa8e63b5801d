// Pointwise operators of one operand.
#include "abi/aclnn/pointwise.h"

#include <numbers>
#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/alias.h"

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
    launch(aclnn::EqScalar, self, Scalar(kSign * std::numeric_limits<double>::infinity()), out);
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
  if (self.scalar_type() == at::kDouble) {  // CANN's replacements are float32
    constexpr double kLargest = std::numeric_limits<double>::max();
    out.copy_(self.masked_fill(self.isnan(), nan.value_or(0))
                  .masked_fill_(self.isposinf(), high.value_or(kLargest))
                  .masked_fill_(self.isneginf(), low.value_or(-kLargest)));
    return;
  }
  const double largest =
      self.scalar_type() == at::kHalf       ? double{std::numeric_limits<at::Half>::max()}
      : self.scalar_type() == at::kBFloat16 ? double{std::numeric_limits<at::BFloat16>::max()}
                                            : std::numeric_limits<float>::max();
  launch(aclnn::NanToNum, self, static_cast<float>(nan.value_or(0)),
         static_cast<float>(high.value_or(largest)), static_cast<float>(low.value_or(-largest)),
         out);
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

// The integer part is taken out first, so that a power of ten gives an exact integer. Programs
// count digits by rounding the result down.
Tensor composed_log10(In x) {
  const auto quotient = [](In value) { return value.log() / std::numbers::ln10; };
  if (x.is_complex()) return quotient(x);
  const Tensor integer_part = quotient(x).round_().clamp_(-300, 300);
  return integer_part + quotient(x / at::pow(10.0, integer_part));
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
  launch(aclnn::RoundDecimals, self, decimals, out);
}

void logit(Iterator iterator, In self, OptionalDouble eps, Out out) {
  launch(aclnn::Logit, promoted(iterator, self), eps.value_or(-1), out);
}

void logit_backward(Iterator iterator, In grad, In self, OptionalDouble eps, Out out) {
  const auto [grads, points] = std::pair(promoted(iterator, grad), promoted(iterator, self));
  launch(aclnn::LogitGrad, points->expand_as(out), grads->expand_as(out), eps.value_or(-1), out);
}

Tensor angle(In self) {
  if (self.scalar_type() == at::kComplexDouble || self.scalar_type() == at::kComplexHalf)
    return at::atan2(at::imag(self), at::real(self));
  if (self.scalar_type() == at::kDouble)
    return at::where(self.isnan(), self, (self < 0).to(at::kDouble) * std::numbers::pi);
  Tensor out = empty_as(self, c10::toRealValueType(at::result_type(self, 1.0)));
  launch(aclnn::AngleV2, self, out);
  return out;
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
  UNARY(log10, PointwiseOrFormula<aclnn::Log10, composed_log10>);
  UNARY(log1p, PointwiseOrFormula<aclnn::Log1p, composed_log1p>);
  UNARY(log2, Pointwise<aclnn::Log2>);
  UNARY(neg, Pointwise<aclnn::Neg>);
  UNARY(reciprocal, Pointwise<aclnn::Reciprocal>);
  UNARY(round, Rounding<aclnn::Round>);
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
  UNARY(signbit, Pointwise<aclnn::Signbit>);
  UNARY(sinc, Pointwise<aclnn::Sinc>);
  UNARY(sinh, Pointwise<aclnn::Sinh>);
  UNARY(tan, Pointwise<aclnn::Tan>);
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
