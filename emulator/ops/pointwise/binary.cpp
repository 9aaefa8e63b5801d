// Pointwise kernels with two or three operands.
#include "abi/aclnn/pointwise.h"

#include <ATen/ScalarOps.h>

#include "emulator/ops/pointwise/arithmetic.h"

#define BINARY(name, function) \
  KERNEL(name, [](In self, In other, Out out) { function(out, self, other); })

#define BINARY_AND_SCALAR(name, scalar_name, function) \
  BINARY(name, function);                              \
  KERNEL(scalar_name,                                  \
         [](In self, const Scalar& other, Out out) { function(out, self, operand(other)); })

namespace emu {
namespace {

Tensor operand(const Scalar& value) { return at::native::wrapped_scalar_tensor(value); }

// CANN subtracts booleans as integers, where ATen refuses.
Tensor arithmetic(In tensor) {
  return tensor.scalar_type() == at::kBool ? tensor.to(at::kChar) : tensor;
}

Scalar rounded_before_950(In tensor, const Scalar& scalar) {
  return is_950() ? scalar : rounded_to(tensor.scalar_type(), scalar);
}

// Before the 950, some entries promote with a scalar as they would with a tensor of its dtype.
Tensor promoted_with(const Scalar& scalar, In tensor) {
  return is_950() ? tensor : tensor.to(c10::promoteTypes(tensor.scalar_type(), scalar.type()));
}

// Before the 950, alpha is converted to float32 for int32 tensors. For bfloat16 ones, both alpha
// and alpha * other are rounded to bfloat16.
void add(In self, In other, const Scalar& alpha, Out out) {
  if (is_one(alpha) || is_950()) return add_scaled(out, self, other, alpha);
  const ScalarType dtype = at::result_type(self, other);
  if (dtype == at::kBFloat16) return add_scaled(out, self, other * rounded_to(dtype, alpha), 1);
  add_scaled(out, self, other, dtype == at::kInt ? static_cast<int64_t>(alpha.toFloat()) : alpha);
}

enum DivisionMode : uint8_t { kTrue, kTruncating, kFlooring };

void divide_rounding(In self, In other, int mode, Out out) {
  constexpr std::array<std::optional<std::string_view>, 3> kModes{std::nullopt, "trunc", "floor"};
  TORCH_CHECK(mode >= 0 && mode < std::ssize(kModes), "mode is ", mode, ", not 0, 1 or 2");
  at::cpu::div_out(out, self, other, kModes[mode]);
}

// Before the 950, integers and float64 are truncated in float32. Since CANN 9.1, the A2 and A3 make
// an exception for two int32 tensors.
bool truncates_in_float32(ScalarType first, ScalarType second) {
  const Settings& settings = operator_settings();
  if (is_950()) return false;
  if (first == at::kInt && second == at::kInt)
    return settings.chip.family == Family::k310P || std::stod(settings.cann_version) < 9.1;
  const ScalarType dtype = c10::promoteTypes(first, second);
  return dtype == at::kDouble || c10::isIntegralType(dtype, /*includeBool=*/false);
}

void divide_by_tensor(In self, In other, int mode, Out out) {
  if (mode == kTruncating && truncates_in_float32(self.scalar_type(), other.scalar_type()))
    return store(out, self.to(at::kFloat).div(other.to(at::kFloat), "trunc"));
  divide_rounding(self, other, mode, out);
}

void divide_by_scalar(In self, const Scalar& other, int mode, Out out) {
  if (mode == kFlooring) return store(out, promoted_with(other, self).div(other, "floor"));
  if (mode == kTruncating && truncates_in_float32(self.scalar_type(), at::kLong))
    return store(out, self.to(at::kFloat).div(other, "trunc"));
  divide_rounding(self, operand(rounded_before_950(self, other)), mode, out);
}

// Before the 950 the kernel's source is not public. CANN's pages guarantee int32 only up to 2^24,
// which suggests that it works in float32, so the emulator does too.
void take_remainder(Out out, In self, In other) {
  if (is_950() || at::result_type(self, other) != at::kInt)
    return void(at::cpu::remainder_out(out, self, other));
  const auto in_24_bits = [](In tensor) {
    return tensor.to(at::kInt).to(at::kFloat).to(at::kLong);
  };
  store(out, in_24_bits(self).remainder(in_24_bits(other)));
}

}  // namespace

KERNEL(Add, add);
KERNEL(Adds, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  at::cpu::add_out(out, self, operand(other), alpha);
});
KERNEL(Sub, [](In self, In other, const Scalar& alpha, Out out) {
  subtract_scaled(out, arithmetic(self), arithmetic(other), alpha);
});
KERNEL(Subs, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  at::cpu::sub_out(out, arithmetic(self), operand(other), alpha);
});
KERNEL(Rsubs, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  at::cpu::sub_out(out, operand(other), self, alpha);
});
KERNEL(Muls, [](In self, const Scalar& other, Out out) {
  multiply(out, self, operand(rounded_if_half_before_950(self, other)));
});
KERNEL(Divs, [](In self, const Scalar& other, Out out) {
  // For a bfloat16 tensor, only a floating-point scalar keeps float32 precision.
  const bool narrows = self.scalar_type() == at::kHalf || other.isIntegral(/*includeBool=*/true);
  divide(out, self, operand(narrows ? rounded_before_950(self, other) : other));
});
KERNEL(DivMod, divide_by_tensor);
KERNEL(DivMods, divide_by_scalar);
KERNEL(FloorDivides, [](In self, const Scalar& other, Out out) {
  divide_by_scalar(self, other, kFlooring, out);
});
KERNEL(FmodScalar, [](In self, const Scalar& other, Out out) {
  store(out, promoted_with(other, self).fmod(other));
});

BINARY(Mul, multiply);
BINARY(Div, divide);
BINARY(FloorDivide, at::cpu::floor_divide_out);
BINARY(FmodTensor, at::cpu::fmod_out);
BINARY_AND_SCALAR(RemainderTensorTensor, RemainderTensorScalar, take_remainder);
BINARY_AND_SCALAR(EqTensor, EqScalar, at::cpu::eq_out);
BINARY_AND_SCALAR(NeTensor, NeScalar, at::cpu::ne_out);
BINARY_AND_SCALAR(LtTensor, LtScalar, at::cpu::lt_out);
BINARY_AND_SCALAR(LeTensor, LeScalar, at::cpu::le_out);
BINARY_AND_SCALAR(GtTensor, GtScalar, at::cpu::gt_out);
BINARY_AND_SCALAR(GeTensor, GeScalar, at::cpu::ge_out);
BINARY_AND_SCALAR(BitwiseAndTensor, BitwiseAndScalar, at::cpu::bitwise_and_out);
BINARY_AND_SCALAR(BitwiseOrTensor, BitwiseOrScalar, at::cpu::bitwise_or_out);
BINARY_AND_SCALAR(BitwiseXorTensor, BitwiseXorScalar, at::cpu::bitwise_xor_out);
BINARY(LogicalAnd, at::cpu::logical_and_out);
BINARY(LogicalOr, at::cpu::logical_or_out);
BINARY(LogicalXor, at::cpu::logical_xor_out);
BINARY(Maximum, at::cpu::maximum_out);
BINARY(Minimum, at::cpu::minimum_out);
BINARY(PowTensorTensor, at::cpu::pow_out);

KERNEL(PowTensorScalar,
       [](In self, const Scalar& exponent, Out out) { at::cpu::pow_out(out, self, exponent); });
KERNEL(PowScalarTensor,
       [](const Scalar& self, In exponent, Out out) { at::cpu::pow_out(out, self, exponent); });

KERNEL(Addcmul, [](In self, In first, In second, const Scalar& value, Out out) {
  at::cpu::addcmul_out(out, self, first, second, rounded_before_950(self, value));
});
KERNEL(Addcdiv, [](In self, In first, In second, const Scalar& value, Out out) {
  at::cpu::addcdiv_out(out, self, first, second, rounded_before_950(self, value));
});
KERNEL(Lerp,
       [](In self, In end, In weight, Out out) { at::cpu::lerp_out(out, self, end, weight); });
KERNEL(Lerps, [](In self, In end, const Scalar& weight, Out out) {
  at::cpu::lerp_out(out, self, end, rounded_before_950(self, weight));
});

KERNEL(Clamp, [](In self, const std::optional<Scalar>& low, const std::optional<Scalar>& high,
                 Out out) { at::cpu::clamp_out(out, self, low, high); });
KERNEL(ClampTensor, [](In self, In low, In high, Out out) {
  at::cpu::clamp_out(out, self, if_defined(low), if_defined(high));
});

KERNEL(SWhere, [](In condition, In self, In other, Out out) {
  at::cpu::where_out(out, condition.to(at::kBool), self, other);
});
KERNEL(InplaceMaskedFillScalar,
       [](Out self, In mask, const Scalar& value) { at::cpu::masked_fill_(self, mask, value); });
KERNEL(InplaceMaskedFillTensor,
       [](Out self, In mask, In value) { at::cpu::masked_fill_(self, mask, value); });

KERNEL(ClampMin,
       [](In self, const Scalar& low, Out out) { at::cpu::clamp_min_out(out, self, low); });
KERNEL(ClampMax,
       [](In self, const Scalar& high, Out out) { at::cpu::clamp_max_out(out, self, high); });

IN_PLACE(Add);
IN_PLACE(Adds);
IN_PLACE(Sub);
IN_PLACE(Subs);
IN_PLACE(Mul);
IN_PLACE(Muls);
IN_PLACE(Div);
IN_PLACE(Divs);
IN_PLACE(Addcmul);
IN_PLACE(Addcdiv);
IN_PLACE(Lerps);

BINARY(Atan2, at::cpu::atan2_out);
BINARY(ClampMaxTensor, at::cpu::clamp_max_out);
BINARY(ClampMinTensor, at::cpu::clamp_min_out);
BINARY(Complex, at::complex_out);
BINARY(Gcd, at::cpu::gcd_out);
BINARY(LogAddExp, at::cpu::logaddexp_out);
BINARY(LogAddExp2, at::cpu::logaddexp2_out);
BINARY(Polar, at::polar_out);
BINARY(RightShift, at::cpu::bitwise_right_shift_out);
BINARY_AND_SCALAR(LeftShift, LeftShifts, at::cpu::bitwise_left_shift_out);
BINARY_AND_SCALAR(XLogYTensor, XLogYScalarOther, at::cpu::xlogy_out);

KERNEL(XLogYScalarSelf, [](const Scalar& self, In other, Out out) {
  at::cpu::xlogy_out(out, operand(self), other);
});
KERNEL(RemainderScalarTensor,
       [](const Scalar& self, In other, Out out) { take_remainder(out, operand(self), other); });
KERNEL(AddV3, [](const Scalar& self, In other, const Scalar& alpha, Out out) {
  at::cpu::add_out(out, operand(self), other, alpha);
});
KERNEL(Rsub, [](In self, In other, const Scalar& alpha, Out out) {
  at::cpu::sub_out(out, other, self, alpha);
});
KERNEL(AddRelu, [](In self, In other, const Scalar& alpha, Out out) {
  at::cpu::add_out(out, self, other, alpha).relu_();
});
KERNEL(Equal, [](In self, In other, Out out) { out.fill_(at::equal(self, other)); });
KERNEL(IsClose, [](In self, In other, double rtol, double atol, bool equal_nan, Out out) {
  store(out, at::isclose(self, other, rtol, atol, equal_nan));
});

IN_PLACE(Atan2);
IN_PLACE(AddRelu);
IN_PLACE(BitwiseAndScalar);
IN_PLACE(BitwiseAndTensor);
IN_PLACE(BitwiseXorScalar);
IN_PLACE(BitwiseXorTensor);
IN_PLACE(ClampMax);
IN_PLACE(ClampMaxTensor);
IN_PLACE(ClampMinTensor);
IN_PLACE(DivMod);
IN_PLACE(DivMods);
IN_PLACE(EqScalar);
IN_PLACE(EqTensor);
IN_PLACE(FloorDivide);
IN_PLACE(FloorDivides);
IN_PLACE(FmodScalar);
IN_PLACE(FmodTensor);
IN_PLACE(GeScalar);
IN_PLACE(GeTensor);
IN_PLACE(GtScalar);
IN_PLACE(GtTensor);
IN_PLACE(LeScalar);
IN_PLACE(LeTensor);
IN_PLACE(LtScalar);
IN_PLACE(LtTensor);
IN_PLACE(NeScalar);
IN_PLACE(NeTensor);
IN_PLACE(Lerp);
IN_PLACE(LogicalAnd);
IN_PLACE(LogicalOr);
IN_PLACE(PowTensorScalar);
IN_PLACE(PowTensorTensor);
IN_PLACE(RemainderTensorScalar);
IN_PLACE(RemainderTensorTensor);
IN_PLACE(XLogYScalarOther);

}  // namespace emu
