// Pointwise kernels of two or three operands that select values, or compute logarithms and angles.
#include "abi/aclnn/pointwise.h"
#include "emulator/ops/pointwise/arithmetic.h"

// `dtype` is an expression of `self`, `other` and `out`.
#define BINARY(name, dtype, function)                                                  \
  KERNEL(name, [](In self, In other, Out out) {                                        \
    compute_in(dtype, out, self, other,                                                \
               [](Out result, In a, In b) { at::cpu::function##_out(result, a, b); }); \
  })

namespace emu {
namespace {

using Bound = const std::optional<Scalar>&;

ScalarType as_floating(ScalarType dtype) { return c10::isFloatingType(dtype) ? dtype : at::kFloat; }

// With a scalar, xlogy has no float64 kernel to promote to.
ScalarType xlogy_dtype(In tensor, const Scalar& scalar) {
  return scalar.isFloatingPoint() ? at::kFloat : as_floating(tensor.scalar_type());
}

void take_xlogy(Out out, In self, In other) { at::cpu::xlogy_out(out, self, other); }

// Before the 950, the operand and the bounds are converted to the output's dtype.
void clamp_to_scalars(In self, Bound low, Bound high, Out out) {
  ScalarType dtype = is_950() ? self.scalar_type() : out.scalar_type();
  if (is_950() && ((low && low->isFloatingPoint()) || (high && high->isFloatingPoint())))
    dtype = as_floating(dtype);
  const auto rounded = [&](Bound bound) {
    return bound ? std::optional(rounded_to(dtype, *bound)) : std::nullopt;
  };
  compute_as(dtype, out, [&](Out result) {
    at::cpu::clamp_out(result, converted(self, dtype), rounded(low), rounded(high));
  });
}

void clamp_to_tensors(In self, In low, In high, Out out) {
  ScalarType dtype = low.defined() ? common_dtype(self, low) : self.scalar_type();
  if (high.defined()) dtype = c10::promoteTypes(dtype, high.scalar_type());
  const auto cast = [&](In bound) {
    return bound.defined() ? std::optional(converted(bound, dtype)) : std::nullopt;
  };
  compute_as(dtype, out, [&](Out result) {
    at::cpu::clamp_out(result, converted(self, dtype), cast(low), cast(high));
  });
}

}  // namespace

BINARY(Maximum, common_dtype(self, other), maximum);
BINARY(Minimum, common_dtype(self, other), minimum);
BINARY(Gcd, common_dtype(self, other), gcd);
BINARY(Atan2, as_floating(common_dtype(self, other)), atan2);
BINARY(LogAddExp, out.scalar_type(), logaddexp);
BINARY(LogAddExp2, out.scalar_type(), logaddexp2);
BINARY(XLogYTensor, as_floating(common_dtype(self, other)), xlogy);

KERNEL(XLogYScalarOther, [](In self, const Scalar& other, Out out) {
  compute_in(xlogy_dtype(self, other), out, self, other, take_xlogy);
});
KERNEL(XLogYScalarSelf, [](const Scalar& self, In other, Out out) {
  const ScalarType dtype = xlogy_dtype(other, self);
  compute_in(dtype, out, scalar_tensor_of(dtype, self), other, take_xlogy);
});

KERNEL(Complex, [](In real, In imaginary, Out out) { at::complex_out(out, real, imaginary); });
KERNEL(Polar, [](In length, In angle, Out out) { at::polar_out(out, length, angle); });

KERNEL(Lerp,
       [](In self, In end, In weight, Out out) { at::cpu::lerp_out(out, self, end, weight); });
KERNEL(Lerps, [](In self, In end, const Scalar& weight, Out out) {
  const Scalar rounded = rounded_to(is_950() ? at::kFloat : self.scalar_type(), weight);
  compute_as(self.scalar_type(), out,
             [&](Out result) { at::cpu::lerp_out(result, self, end, rounded); });
});

KERNEL(Clamp, clamp_to_scalars);
KERNEL(ClampMin,
       [](In self, const Scalar& low, Out out) { clamp_to_scalars(self, low, std::nullopt, out); });
KERNEL(ClampMax, [](In self, const Scalar& high, Out out) {
  clamp_to_scalars(self, std::nullopt, high, out);
});
KERNEL(ClampTensor, clamp_to_tensors);
KERNEL(ClampMinTensor, [](In self, In low, Out out) { clamp_to_tensors(self, low, {}, out); });
KERNEL(ClampMaxTensor, [](In self, In high, Out out) { clamp_to_tensors(self, {}, high, out); });

KERNEL(SWhere, [](In condition, In self, In other, Out out) {
  compute_in(common_dtype(self, other), out, self, other, [&](Out result, In a, In b) {
    at::cpu::where_out(result, converted(condition, at::kBool), a, b);
  });
});
KERNEL(InplaceMaskedFillScalar, [](Out self, In mask, const Scalar& value) {
  at::cpu::masked_fill_(self, mask, rounded_to(self.scalar_type(), value));
});
KERNEL(InplaceMaskedFillTensor, [](Out self, In mask, In value) {
  at::cpu::masked_fill_(self, mask, converted(value, self.scalar_type()));
});

IN_PLACE(Atan2);
IN_PLACE(ClampMax);
IN_PLACE(ClampMaxTensor);
IN_PLACE(ClampMinTensor);
IN_PLACE(Lerp);
IN_PLACE(Lerps);
IN_PLACE(XLogYScalarOther);

}  // namespace emu
