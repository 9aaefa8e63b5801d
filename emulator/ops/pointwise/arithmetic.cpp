// Sums, products, quotients, remainders and powers, each in the dtype that CANN computes it in.
#include "emulator/ops/pointwise/arithmetic.h"

#include "abi/aclnn/pointwise.h"

namespace emu {
namespace {

using c10::isReducedFloatingType;

bool is_integer_or_bool(ScalarType dtype) { return c10::isIntegralType(dtype, true); }

float real_float32(const Scalar& scalar) {
  return static_cast<float>(scalar.isComplex() ? scalar.toComplexDouble().real()
                                               : scalar.toDouble());
}

// The promotion of most arithmetic entries with a scalar.
ScalarType arithmetic_dtype(In self, const Scalar& other, In out) {
  const ScalarType dtype = self.scalar_type();
  if (is_950()) return dtype_with_scalar(self, other);
  if (self.is_complex() || other.isComplex()) return c10::promoteTypes(dtype, other.type());
  if (self.is_floating_point()) return dtype;
  if (other.isFloatingPoint()) return out.scalar_type() == at::kFloat ? at::kFloat : at::kDouble;
  return dtype_with_scalar(self, other);
}

// The 950 computes in float32 if a 16-bit dtype would change a scalar by more than 2^-23.
ScalarType sum_dtype(In self, const Scalar& other, const Scalar& alpha, In out) {
  const ScalarType dtype = arithmetic_dtype(self, other, out);
  const auto is_kept = [&](const Scalar& scalar) {
    return std::abs(real_float32(rounded_to(dtype, scalar)) - real_float32(scalar)) <= 0x1p-23F;
  };
  const bool widens =
      is_950() && isReducedFloatingType(dtype) && !(is_kept(other) && is_kept(alpha));
  return widens ? at::kFloat : dtype;
}

// CANN drops alpha if its real part, as a float32, is neither above nor below 1. That includes NaN.
// The 950 compares more exactly for float64 and complex operands.
bool drops_alpha(ScalarType dtype, const Scalar& alpha) {
  if (is_950() && c10::isComplexType(dtype)) return false;
  const double value = is_950() && dtype == at::kDouble ? alpha.toDouble() : real_float32(alpha);
  return !(value > 1 || value < 1);
}

// Before the 950, alpha is converted to float32 for int32 tensors. For bfloat16 ones, both alpha
// and alpha * other are rounded to bfloat16.
auto adding(const Scalar& alpha) {
  return [&alpha](Out out, In self, In other) {
    const ScalarType dtype = out.scalar_type();
    if (drops_alpha(dtype, alpha)) return add_scaled(out, self, other, 1);
    if (dtype == at::kInt && !is_950())
      return add_scaled(out, self, other, rounded_to(dtype, real_float32(alpha)));
    if (dtype == at::kBFloat16 && !is_950())
      return add_scaled(out, self, other * rounded_to(dtype, alpha), 1);
    add_scaled(out, self, other, rounded_to(at::toOpMathType(dtype), alpha));
  };
}

// CANN subtracts booleans as integers, where ATen refuses.
auto subtracting(const Scalar& alpha) {
  return [&alpha](Out out, In self, In other) {
    const ScalarType dtype = out.scalar_type() == at::kBool ? at::kChar : out.scalar_type();
    const Scalar factor =
        drops_alpha(dtype, alpha) ? 1 : rounded_to(at::toOpMathType(dtype), alpha);
    compute_in(dtype, out, self, other,
               [&](Out result, In a, In b) { subtract_scaled(result, a, b, factor); });
  };
}

// Before the 950, the product of alpha and self is a tensor of the operands' dtype.
auto subtracting_reversed(const Scalar& alpha) {
  return [&alpha](Out out, In self, In other) {
    if (is_950() || is_one(alpha)) return subtracting(alpha)(out, other, self);
    subtract_scaled(out, other, self * rounded_to(out.scalar_type(), alpha), 1);
  };
}

// ATen reads a 0-d float32 operand of a 16-bit tensor without rounding it, which saves the casts.
void compute_product(ScalarType dtype, Out out, In self, In other, void (*compute)(Out, In, In)) {
  const bool is_direct = other.dim() == 0 && self.dim() > 0 && dtype == at::kFloat &&
                         isReducedFloatingType(self.scalar_type()) && out.dtype() == self.dtype();
  is_direct ? compute(out, self, converted(other, dtype))
            : compute_in(dtype, out, self, other, compute);
}

void multiply_by_scalar(In self, const Scalar& other, Out out) {
  ScalarType dtype = arithmetic_dtype(self, other, out);
  if (dtype == at::kBFloat16 || (dtype == at::kHalf && is_950())) dtype = at::kFloat;
  compute_product(dtype, out, self, scalar_tensor_of(dtype, other), multiply);
}

ScalarType quotient_dtype(ScalarType dtype) {
  return is_integer_or_bool(dtype) ? at::kFloat : dtype;
}

// The 950 multiplies by the reciprocal. Before it, the scalar is rounded to the tensor's dtype,
// unless that is bfloat16 and the scalar is a float.
void divide_by_scalar(In self, const Scalar& other, Out out) {
  ScalarType dtype = quotient_dtype(self.scalar_type());
  if (other.isComplex()) dtype = c10::promoteTypes(dtype, other.type());
  if (is_950() || (dtype == at::kBFloat16 && other.isFloatingPoint()))
    dtype = at::toOpMathType(dtype);
  if (is_950() && dtype == at::kFloat && self.is_floating_point() && other.isFloatingPoint() &&
      self.is_contiguous())
    return compute_product(dtype, out, self, scalar_tensor_of(dtype, 1 / other.toDouble()),
                           multiply);
  compute_product(dtype, out, self, scalar_tensor_of(dtype, other), divide);
}

// A quotient of floats is rounded before its floor is taken, so 1 // 0.1 is 10 and not 9. Before
// the 950, it is rounded to 16 bits if the operands are.
void divide_flooring(Out out, In self, In other) {
  if (out.scalar_type() == at::kBool)
    return compute_in(at::kFloat, out, self, other, divide_flooring);
  if (!out.is_floating_point()) return void(at::cpu::floor_divide_out(out, self, other));
  out.copy_((is_950() ? widened(self).div(widened(other)) : self.div(other)).floor_());
}

void divide_truncating(Out out, In self, In other) { at::cpu::div_out(out, self, other, "trunc"); }

enum DivisionMode : uint8_t { kTrue, kTruncating, kFlooring };

// Before the 950, the modes that do not floor divide integers and float64 in float32.
ScalarType division_dtype(ScalarType dtype, int mode) {
  if (dtype == at::kBool) return at::kFloat;
  if (is_950()) return at::toOpMathType(mode == kTrue ? quotient_dtype(dtype) : dtype);
  return mode == kFlooring || (dtype != at::kDouble && !is_integer_or_bool(dtype)) ? dtype
                                                                                   : at::kFloat;
}

constexpr std::array kDivisions{divide, divide_truncating, divide_flooring};

// Since CANN 9.1, the A2 and A3 truncate the quotient of two int32 tensors exactly.
void divide_with_mode(In self, In other, int mode, Out out) {
  const Settings& settings = operator_settings();
  const bool is_exact = mode == kTruncating && self.scalar_type() == at::kInt &&
                        other.scalar_type() == at::kInt && settings.cann_release >= 9.1 &&
                        settings.chip.family != Family::k310P;
  compute_in(is_exact ? at::kInt : division_dtype(common_dtype(self, other), mode), out, self,
             other, kDivisions.at(mode));
}

// The 950 truncates the product with a float's reciprocal.
void divide_by_scalar_with_mode(In self, const Scalar& other, int mode, Out out) {
  const ScalarType dtype = division_dtype(
      mode == kFlooring ? dtype_with_wide_scalar(self, other) : dtype_with_scalar(self, other),
      mode);
  if (is_950() && mode == kTruncating && dtype == at::kFloat)
    return store(out, converted(self, dtype).mul(1 / real_float32(other)).trunc_());
  compute_in(dtype, out, self, other, kDivisions.at(mode));
}

void take_fmod(Out out, In self, In other) { at::cpu::fmod_out(out, self, other); }

// Before the 950 the kernel's source is not public. CANN's pages guarantee int32 only up to 2^24,
// which suggests that it works in float32, so the emulator does too. They also say that an integer
// divisor of zero gives the dividend.
void take_remainder(Out out, In self, In other) {
  if (out.is_floating_point()) return void(at::cpu::remainder_out(out, self, other));
  const bool is_inexact = out.scalar_type() == at::kInt && !is_950();
  const auto as_read = [&](In tensor) {
    return is_inexact ? tensor.to(at::kFloat).to(at::kLong) : tensor;
  };
  const Tensor is_zero = other == 0;
  out.copy_(
      at::where(is_zero, self, as_read(self).remainder(as_read(other).masked_fill(is_zero, 1))));
}

// The 310P returns the nearest limit of an integer dtype in place of a power that overflows it.
void take_power(Out out, In self, In exponent) {
  const ScalarType dtype = out.scalar_type();
  const bool saturates = operator_settings().chip.family == Family::k310P &&
                         (dtype == at::kInt || dtype == at::kChar || dtype == at::kByte);
  if (!saturates) return void(at::cpu::pow_out(out, self, exponent));
  const double count = std::ldexp(1, static_cast<int>(8 * out.itemsize()));
  const double lowest = dtype == at::kByte ? 0 : -count / 2;
  out.copy_(self.to(at::kDouble).pow(exponent).clamp_(lowest, lowest + count - 1));
}

// The special cases for 1 and 2 look only at the exponent's real part, as a float32.
void raise_to_scalar(In self, const Scalar& exponent, Out out) {
  const bool narrows = !is_950() && exponent.isFloatingPoint() && out.scalar_type() == at::kFloat;
  const ScalarType dtype = narrows ? at::kFloat : arithmetic_dtype(self, exponent, out);
  const float nearest = real_float32(exponent);
  const bool has_shortcuts = !is_950() || c10::isComplexType(dtype);
  compute_as(dtype, out, [&](Out result) {
    const Tensor base = converted(self, dtype);
    if (nearest == 2 && has_shortcuts) {
      multiply(result, base, base);
    } else if (nearest == 1 && !is_950() && operator_settings().cann_release >= 9.1) {
      result.copy_(base);
    } else if (is_integer_or_bool(dtype)) {
      take_power(result, base, scalar_tensor_of(dtype, exponent));
    } else {
      at::cpu::pow_out(result, base, result.is_complex() ? exponent : rounded_to(dtype, exponent));
    }
  });
}

// The 950 fills the result with ones if the base is 1 as a float32.
void raise_scalar(const Scalar& base, In exponent, Out out) {
  if (is_950() && real_float32(base) == 1 && !out.is_complex()) return void(out.fill_(1));
  const bool narrows =
      !is_950() && exponent.scalar_type() == at::kDouble && out.scalar_type() == at::kFloat;
  const ScalarType dtype = narrows ? at::kFloat : arithmetic_dtype(exponent, base, out);
  compute_in(dtype, out, scalar_tensor_of(dtype, base), exponent, take_power);
}

// The 950 keeps a float scalar in float32 for 16-bit tensors.
Scalar factor_for(ScalarType dtype, const Scalar& value) {
  return rounded_to(is_950() && value.isFloatingPoint() ? at::toOpMathType(dtype) : dtype, value);
}

template <auto kCompute>
void compute_ternary(In self, In first, In second, const Scalar& value, Out out) {
  const ScalarType dtype = c10::promoteTypes(self.scalar_type(), common_dtype(first, second));
  compute_as(dtype, out, [&](Out result) {
    kCompute(result, converted(self, dtype), converted(first, dtype), converted(second, dtype),
             factor_for(dtype, value));
  });
}

// The vendor's tests expect float16 to be rounded at each step before the 950.
void add_quotient(Out out, In self, In first, In second, const Scalar& value) {
  if (out.scalar_type() == at::kLong) {
    at::cpu::add_out(out, self, first.div(second, "trunc"), value);
  } else if (out.scalar_type() == at::kHalf && !is_950()) {
    add_quotient_in_steps(out, self, first, second, value);
  } else {
    at::cpu::addcdiv_out(out, self, first, second, value);
  }
}

}  // namespace

KERNEL(Add, [](In self, In other, const Scalar& alpha, Out out) {
  compute_in(common_dtype(self, other), out, self, other, adding(alpha));
});
KERNEL(Adds, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  compute_in(sum_dtype(self, other, alpha, out), out, self, other, adding(alpha));
});
KERNEL(AddV3, [](const Scalar& self, In other, const Scalar& alpha, Out out) {
  const ScalarType dtype = at::toOpMathType(arithmetic_dtype(other, self, out));
  compute_in(dtype, out, scalar_tensor_of(dtype, self), other, adding(alpha));
});
KERNEL(AddRelu, [](In self, In other, const Scalar& alpha, Out out) {
  compute_in(at::toOpMathType(common_dtype(self, other)), out, self, other,
             [&](Out result, In a, In b) {
               adding(alpha)(result, a, b);
               result.relu_();
             });
});
KERNEL(Sub, [](In self, In other, const Scalar& alpha, Out out) {
  compute_in(common_dtype(self, other), out, self, other, subtracting(alpha));
});
KERNEL(Subs, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  compute_in(sum_dtype(self, other, alpha, out), out, self, other, subtracting(alpha));
});
KERNEL(Rsub, [](In self, In other, const Scalar& alpha, Out out) {
  compute_in(common_dtype(self, other), out, self, other, subtracting_reversed(alpha));
});
KERNEL(Rsubs, [](In self, const Scalar& other, const Scalar& alpha, Out out) {
  compute_in(sum_dtype(self, other, alpha, out), out, self, other, subtracting_reversed(alpha));
});

KERNEL(Mul, [](In self, In other, Out out) {
  compute_product(common_dtype(self, other), out, self, other, multiply);
});
KERNEL(Muls, multiply_by_scalar);
KERNEL(Div, [](In self, In other, Out out) {
  compute_product(quotient_dtype(common_dtype(self, other)), out, self, other, divide);
});
KERNEL(Divs, divide_by_scalar);
KERNEL(DivMod, divide_with_mode);
KERNEL(DivMods, divide_by_scalar_with_mode);
KERNEL(FloorDivide,
       [](In self, In other, Out out) { divide_with_mode(self, other, kFlooring, out); });
KERNEL(FloorDivides, [](In self, const Scalar& other, Out out) {
  divide_by_scalar_with_mode(self, other, kFlooring, out);
});

KERNEL(FmodTensor, [](In self, In other, Out out) {
  compute_in(common_dtype(self, other), out, self, other, take_fmod);
});
KERNEL(FmodScalar, [](In self, const Scalar& other, Out out) {
  compute_in(dtype_with_wide_scalar(self, other), out, self, other, take_fmod);
});
KERNEL(RemainderTensorTensor, [](In self, In other, Out out) {
  compute_in(common_dtype(self, other), out, self, other, take_remainder);
});
KERNEL(RemainderTensorScalar, [](In self, const Scalar& other, Out out) {
  const bool widens = other.isFloatingPoint() && !self.is_floating_point();
  compute_in(widens ? at::kDouble : dtype_with_scalar(self, other), out, self, other,
             take_remainder);
});
KERNEL(RemainderScalarTensor, [](const Scalar& self, In other, Out out) {
  const ScalarType dtype = is_950() ? dtype_with_scalar(other, self) : out.scalar_type();
  compute_in(dtype, out, scalar_tensor_of(dtype, self), other, take_remainder);
});

KERNEL(PowTensorTensor, [](In self, In exponent, Out out) {
  compute_in(common_dtype(self, exponent), out, self, exponent, take_power);
});
KERNEL(PowTensorScalar, raise_to_scalar);
KERNEL(PowScalarTensor, raise_scalar);

KERNEL(Addcmul, [](In self, In first, In second, const Scalar& value, Out out) {
  compute_ternary<at::cpu::addcmul_out>(self, first, second, value, out);
});
KERNEL(Addcdiv, [](In self, In first, In second, const Scalar& value, Out out) {
  compute_ternary<add_quotient>(self, first, second, value, out);
});

IN_PLACE(Add);
IN_PLACE(Adds);
IN_PLACE(AddRelu);
IN_PLACE(Sub);
IN_PLACE(Subs);
IN_PLACE(Mul);
IN_PLACE(Muls);
IN_PLACE(Div);
IN_PLACE(Divs);
IN_PLACE(DivMod);
IN_PLACE(DivMods);
IN_PLACE(FloorDivide);
IN_PLACE(FloorDivides);
IN_PLACE(FmodScalar);
IN_PLACE(FmodTensor);
IN_PLACE(RemainderTensorScalar);
IN_PLACE(RemainderTensorTensor);
IN_PLACE(PowTensorScalar);
IN_PLACE(PowTensorTensor);
IN_PLACE(Addcmul);
IN_PLACE(Addcdiv);

}  // namespace emu
