// Addition, multiplication, division, remainders and powers, with PyTorch's precision where CANN's
// is lower.
#include <ATen/ScalarOps.h>
#include <ATen/ops/ldexp_native.h>

#include "abi/aclnn/pointwise.h"
#include "csrc/compat/ldexp.h"
#include "csrc/ops/pointwise/binary.h"

namespace npu {
namespace {

enum DivisionMode : uint8_t { kTruncating = 1, kFlooring = 2 };

// A fast path for two contiguous operands of one shape and dtype. For those, building a
// TensorIterator would take longer than the launch.
template <auto& kEntry, class General>
struct Arithmetic : General {
  static Tensor shortcut(In self, In other, const auto&... alpha) {
    const ScalarType dtype = self.scalar_type();
    const bool operands_match =
        (dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16) &&
        other.scalar_type() == dtype && other.device() == self.device() &&
        other.sizes() == self.sizes() && self.is_contiguous() && other.is_contiguous();
    if (!operands_match ||
        (... || (alpha.isBoolean() || alpha.isComplex() || is_mistaken_for(1, alpha))))
      return {};
    Tensor out = empty_on(self, self.sizes());
    launch(kEntry, self, other, alpha..., out);
    return out;
  }
};

// Stores a result that was computed in a wider dtype.
void store_narrowed(Iterator iterator, In result, Out out) {
  out.copy_(*promoted(iterator, result));
}

// Rounds the operand to the common dtype, and then converts it to `wide`.
Tensor widened(Iterator iterator, In operand, ScalarType wide) {
  return promoted(iterator, operand)->to(wide);
}

// CANN refuses a uint64 scalar in some entries, and rounds an integer divisor to bfloat16 where it
// keeps a float in float32.
Scalar scalar_for(ScalarType dtype, In host_scalar) {
  const Scalar value = value_of(host_scalar);
  const bool as_float =
      dtype == at::kBFloat16 || (value.type() == at::kUInt64 && !c10::isIntegralType(dtype, true));
  return as_float ? value.toDouble() : value;
}

bool is_wide_integer(ScalarType dtype) { return dtype == at::kInt || dtype == at::kLong; }

// CANN's documents warn that an integer scalar above 2^24 may be added inexactly. A tensor is
// exact.
bool can_add_as_scalar(Iterator iterator, In operand) {
  return is_host_scalar(operand) && (!is_wide_integer(iterator.common_dtype()) ||
                                     std::abs(value_of(operand).toDouble()) <= 0x1p24);
}

template <auto& kEntry, auto& kScalarEntry>
void add_or_subtract(Iterator iterator, In self, In other, const Scalar& alpha, Out out) {
  if (is_mistaken_for(1, alpha))
    return Pointwise<kEntry>()(iterator, self, *promoted(iterator, other) * alpha, Scalar(1), out);
  if (can_add_as_scalar(iterator, other))
    return launch_elementwise(kScalarEntry, promoted(iterator, self), value_of(other), alpha, out);
  Pointwise<kEntry>()(iterator, self, other, alpha, out);
}

void add(Iterator iterator, In self, In other, const Scalar& alpha, Out out) {
  constexpr auto kAdd = add_or_subtract<aclnn::Add, aclnn::Adds>;
  // With int32 tensors, CANN would convert alpha to float32.
  if (iterator.common_dtype() == at::kInt && !alpha.equal(1))
    return kAdd(iterator, self, *promoted(iterator, other) * fit(alpha, at::kInt), 1, out);
  kAdd(iterator, self, other, alpha, out);
}

void subtract(Iterator iterator, In self, In other, const Scalar& alpha, Out out) {
  // With another alpha, this entry would round the product to a 16-bit dtype.
  if (can_add_as_scalar(iterator, self) && alpha.equal(1)) {
    return launch_elementwise(aclnn::Rsubs, promoted(iterator, other),
                              scalar_for(iterator.common_dtype(), self), alpha, out);
  }
  add_or_subtract<aclnn::Sub, aclnn::Subs>(iterator, self, other, alpha, out);
}

// With a 16-bit float tensor, a 0-d `other` keeps the range of float32, as on the CPU.
template <auto& kEntry, auto& kScalarEntry>
void multiply_or_divide(Iterator iterator, In self, In other, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  if (is_host_scalar(other) && leaves_normal_range(value_of(other), dtype)) {
    const Tensor result = empty_as(out, at::kFloat);
    launch_elementwise(kScalarEntry, widened(iterator, self, at::kFloat), scalar_for(dtype, other),
                       result);
    store_narrowed(iterator, result, out);
  } else if (is_host_scalar(other) && !is_wide_integer(dtype)) {
    // CANN does not promise that this entry multiplies int32 and int64 exactly.
    launch_elementwise(kScalarEntry, promoted(iterator, self), scalar_for(dtype, other), out);
  } else if (is_16_bit_float(dtype) && other.dim() == 0 && other.scalar_type() != dtype) {
    const Tensor result = out.scalar_type() == dtype ? out : empty_as(out, dtype);
    launch_elementwise(kEntry, promoted(iterator, self), as_dtype(other, at::kFloat), result);
    if (!result.is_same(out)) out.copy_(result);
  } else {
    Pointwise<kEntry>()(iterator, self, other, out);
  }
}

// The CPU divides a 16-bit float by a 0-d operand in float32. The precision decides which integer
// the quotient rounds to.
bool divides_in_float32(Iterator iterator, In other) {
  return is_16_bit_float(iterator.common_dtype()) && other.dim() == 0;
}

// Converts the operand, and uploads it if it is a host scalar.
Tensor on_device_of(In out, In operand, ScalarType dtype) {
  const auto cast = as_dtype(operand, dtype);
  return is_npu(operand) ? *cast : on_device(value_of(*cast), dtype, out.device().index());
}

// CANN takes the floor of the rounded quotient, which is too high where that rounds up to an
// integer, as in 1 // 0.1. Like PyTorch, this subtracts the exact remainder first.
void floor_divide_floats(Iterator iterator, In self, In other, Out out) {
  const ScalarType dtype = at::toOpMathType(iterator.common_dtype());
  const Tensor dividend = on_device_of(out, *promoted(iterator, self), dtype);
  const Tensor divisor = on_device_of(
      out, divides_in_float32(iterator, other) ? other : *promoted(iterator, other), dtype);
  const Tensor rest = dividend.fmod(divisor);
  const Tensor floor = (dividend - rest).div_(divisor).round_().add_(rest * divisor.sign() < 0, -1);
  // The plain quotient has the right sign for a result of zero, and is right for a divisor of zero.
  const Tensor is_regular = at::logical_and(floor, divisor);
  store_narrowed(iterator, at::where(is_regular, floor, dividend.div(divisor).trunc_()), out);
}

void divide_rounding(Iterator iterator, In self, In other, std::optional<std::string_view> mode,
                     Out out) {
  if (!mode) return multiply_or_divide<aclnn::Div, aclnn::Divs>(iterator, self, other, out);
  const ScalarType dtype = iterator.common_dtype();
  const bool truncates = mode == "trunc";
  TORCH_CHECK_NOT_IMPLEMENTED(dtype != at::kBool, "\"div_", *mode, "\" not implemented for 'Bool'");
  if (!truncates && c10::isFloatingType(dtype))
    return floor_divide_floats(iterator, self, other, out);
  if (divides_in_float32(iterator, other)) {
    return store_narrowed(iterator,
                          widened(iterator, self, at::kFloat).div(other.to(at::kFloat), mode), out);
  }
  if (truncates && (dtype == at::kDouble || c10::isIntegralType(dtype, /*includeBool=*/false))) {
    // CANN would divide these in float32. Its floor division keeps the dtype.
    const Tensor dividend = *promoted(iterator, self);
    const Tensor divisor = *promoted(iterator, other);
    out.copy_(dtype == at::kDouble ? dividend.div(divisor).trunc_()
                                   : (dividend - dividend.fmod(divisor)).floor_divide(divisor));
    return;
  }
  const int code = truncates ? kTruncating : kFlooring;
  // The 950 would truncate the product with a scalar's reciprocal, so that 49 / 49 gives 0.
  if (truncates && chip().is_950) {
    return Pointwise<aclnn::DivMod>()(iterator, self, on_device_of(out, other, dtype), code, out);
  }
  Binary<aclnn::DivMod, aclnn::DivMods>()(iterator, self, other, code, out);
}

void floor_divide(Iterator iterator, In self, In other, Out out) {
  if (c10::isFloatingType(iterator.common_dtype()))
    return floor_divide_floats(iterator, self, other, out);
  Binary<aclnn::FloorDivide, aclnn::FloorDivides>()(iterator, self, other, out);
}

// Before the 950, the entry for a scalar would promote floats to float64, on the slow AI CPU.
void take_fmod(Iterator iterator, In self, In other, Out out) {
  if (other.is_floating_point() && iterator.common_dtype() != at::kDouble && !chip().is_950)
    return Pointwise<aclnn::FmodTensor>()(iterator, self, other, out);
  Binary<aclnn::FmodTensor, aclnn::FmodScalar>()(iterator, self, other, out);
}

// CANN's documents guarantee an int32 remainder only for values up to 2^24.
void remainder(Iterator iterator, In self, In other, Out out) {
  if (iterator.common_dtype() == at::kInt) {
    return store_narrowed(
        iterator, widened(iterator, self, at::kLong).remainder(widened(iterator, other, at::kLong)),
        out);
  }
  Binary<aclnn::RemainderTensorTensor, aclnn::RemainderTensorScalar>()(iterator, self, other, out);
}

// On a chip that saturates, a power of narrow integers would not wrap.
bool power_saturates(ScalarType dtype) {
  return chip().saturates && (dtype == at::kInt || dtype == at::kChar || dtype == at::kByte);
}

void pow_in(ScalarType dtype, In base, In exponent, Out out) {
  if (!power_saturates(dtype)) {
    return launch_elementwise(aclnn::PowTensorTensor, as_dtype(base, dtype),
                              as_dtype(exponent, dtype), out);
  }
  const auto wide = [&](In tensor) { return as_dtype(tensor, dtype)->to(at::kLong); };
  out.copy_(wide(base).pow(wide(exponent)).to(dtype));
}

// The entries for a scalar compute in float32 if the output is float32, whatever the operand is.
bool can_pow_with_scalar(ScalarType dtype, const Scalar& scalar, In out) {
  return out.scalar_type() == dtype && !power_saturates(dtype) && scalar.type() != at::kUInt64 &&
         !is_mistaken_for(1, scalar) && !is_mistaken_for(2, scalar);
}

void pow_to_scalar(Iterator iterator, In self, const Scalar& exponent, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  const bool is_integer = c10::isIntegralType(dtype, /*includeBool=*/false);
  // CANN's documents warn that a square of int8 is inexact once it overflows.
  if (is_integer && exponent.equal(2)) return Pointwise<aclnn::Mul>()(iterator, self, self, out);
  // The 950 refuses a negative integer as a scalar.
  if (can_pow_with_scalar(dtype, exponent, out) && !(is_integer && exponent.toDouble() < 0))
    return Pointwise<aclnn::PowTensorScalar>()(iterator, self, exponent, out);
  pow_in(dtype, self, at::native::wrapped_scalar_tensor(exponent), out);
}

void pow_tensor(Iterator iterator, In self, In exponent, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  if (is_host_scalar(exponent))
    return pow_to_scalar(iterator, self, converted(value_of(exponent), dtype), out);
  pow_in(dtype, self, exponent, out);
}

void pow_of_scalar(const Scalar& base, In exponent, Out out) {
  const ScalarType dtype = at::result_type(base, exponent);
  if (can_pow_with_scalar(dtype, base, out))
    return launch_elementwise(aclnn::PowScalarTensor, base, as_dtype(exponent, dtype), out);
  pow_in(dtype, at::native::wrapped_scalar_tensor(base), exponent, out);
}

// 2^exponent may overflow although the result does not, so it is applied as three normal factors,
// each built from its bits. The largest step comes last, so that only that step can round.
Tensor times_power_of_two(In self, In exponent) {
  const bool is_double = self.scalar_type() == at::kDouble;
  const ScalarType real = is_double ? at::kDouble : at::kFloat;
  const int64_t bias = is_double ? 1023 : 127;
  const int64_t exponent_unit = int64_t{1} << (is_double ? 52 : 23);
  const auto step_of = [&](In integer) { return integer.clamp(1 - bias, bias); };
  const auto power = [&](In step) {
    return ((step.to(is_double ? at::kLong : at::kInt) + bias) * exponent_unit).view(real);
  };
  const c10::Device device = is_npu(self) ? self.device() : exponent.device();
  const Tensor integer = exponent.to(device, at::kLong);
  const Tensor last = step_of(integer);
  const Tensor rest = integer - last;
  const Tensor middle = step_of(rest);
  const Tensor first = step_of(rest - middle);
  return (self.to(real) * power(first))
      .mul_(power(middle))
      .mul_(power(last))
      .to(self.scalar_type());
}

bool has_integer_exponent(In self, In exponent) {
  return self.is_floating_point() &&
         c10::isIntegralType(exponent.scalar_type(), /*includeBool=*/true);
}

Tensor ldexp(In self, In exponent) {
  return has_integer_exponent(self, exponent) ? times_power_of_two(self, exponent)
                                              : at::native::ldexp(self, exponent);
}

Tensor& ldexp_out(In self, In exponent, Tensor& out) {
  if (!has_integer_exponent(self, exponent) || out.dtype() != self.dtype())
    return at::native::ldexp_out(self, exponent, out);
  const Tensor result = times_power_of_two(self, exponent);
  TORCH_CHECK(!out.is_same(self) || result.sizes() == self.sizes(), "output with shape ",
              self.sizes(), " doesn't match the broadcast shape ", result.sizes());
  return copy_to_out(result, out);
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_add_Tensor>("add.Tensor", Arithmetic<aclnn::Add, Body<add>>());
  define_structured<meta::structured_sub_Tensor>("sub.Tensor",
                                                 Arithmetic<aclnn::Sub, Body<subtract>>());
  define_structured<meta::structured_mul_Tensor>(
      "mul.Tensor", Arithmetic<aclnn::Mul, Body<multiply_or_divide<aclnn::Mul, aclnn::Muls>>>());
  define_structured<meta::structured_div_Tensor>(
      "div.Tensor", Arithmetic<aclnn::Div, Body<multiply_or_divide<aclnn::Div, aclnn::Divs>>>());
  define_structured<meta::structured_div_Tensor_mode>(Names("div.Tensor_mode", "out_mode"),
                                                      Body<divide_rounding>());
  define_structured<meta::structured_remainder_Tensor>("remainder.Tensor", Body<remainder>());
  define_structured<meta::structured_fmod_Tensor>("fmod.Tensor", Body<take_fmod>());
  define_structured<meta::structured_pow_Tensor_Tensor>("pow.Tensor_Tensor", Body<pow_tensor>());
  define_structured<meta::structured_pow_Tensor_Scalar>("pow.Tensor_Scalar", Body<pow_to_scalar>());
  define_structured<meta::structured_pow_Scalar>("pow.Scalar", Body<pow_of_scalar>());
  define_structured<BinaryMeta<>>("floor_divide", Body<floor_divide>());
  define(
      "floor_divide_.Tensor",
      +[](Tensor& self, In other) -> Tensor& { return at::floor_divide_out(self, self, other); });
  // ATen's own kernel passes the scalar as the first operand, where it is rounded to the tensor's
  // dtype. ATen's loop for _foreach_mul_ calls this overload.
  define(
      "mul_.Scalar", +[](Tensor& self, const Scalar& other) -> Tensor& {
        return at::mul_out(self, self, at::native::wrapped_scalar_tensor(other));
      });
  define(
      "rsub.Tensor",
      +[](In self, In other, const Scalar& alpha) { return at::sub(other, self, alpha); });
  define(
      "remainder.Scalar_Tensor", +[](const Scalar& self, In other) {
        return at::remainder(at::native::wrapped_scalar_tensor(self), other);
      });
  if (compat::ldexp_takes_kernels()) {
    define("ldexp.Tensor", ldexp);
    define("ldexp.out", ldexp_out);
  }
}

}  // namespace npu
