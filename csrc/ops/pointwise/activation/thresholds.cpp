// Activations that compare with a constant: threshold, hardtanh, hardshrink and softshrink.
#include "abi/aclnn/pointwise.h"

#include <c10/util/BFloat16-math.h>

#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/scalars.h"

namespace npu {
namespace {

// Truncates a constant for an integer tensor, and throws if it does not fit.
Scalar as_bound(const Scalar& value, ScalarType dtype) {
  return c10::isIntegralType(dtype, /*includeBool=*/false) ? fit(value, dtype) : value;
}

template <class Real>
float rounded_down(float value) {
  const Real nearest = value;
  return static_cast<float>(nearest) > value ? std::nextafter(nearest, Real(-INFINITY)) : nearest;
}

// The CPU compares 16-bit values with the threshold in float32, where CANN rounds the threshold.
// Rounding it down first gives the CPU's answers.
Scalar comparable_threshold(const Scalar& threshold, ScalarType dtype) {
  if (dtype == at::kHalf) return rounded_down<at::Half>(threshold.toFloat());
  if (dtype == at::kBFloat16) return rounded_down<at::BFloat16>(threshold.toFloat());
  return as_bound(threshold, dtype);
}

void apply_threshold(Iterator iterator, In self, const Scalar& threshold, const Scalar& value,
                     Out out) {
  const ScalarType dtype = iterator.common_dtype();
  // CANN promises only 24 bits for int32.
  launch(aclnn::Threshold, as_dtype(self, dtype == at::kInt ? at::kLong : dtype),
         comparable_threshold(threshold, dtype), as_bound(value, dtype), out);
}

// CANN converts the threshold to float32, and for a tiny one runs ReLU's kernel. On the 950 that
// multiplies by a mask, so an infinite gradient, as of sqrt(relu(x)), would become NaN.
void threshold_gradient(Iterator iterator, In grad, In self, const Scalar& threshold, Out out) {
  const ScalarType dtype = iterator.common_dtype();
  const Scalar limit = comparable_threshold(threshold, dtype);
  const double size = std::abs(limit.toDouble());
  const bool is_exact = size == 0 ? !chip().is_950 : size > std::numeric_limits<float>::epsilon();
  if (is_exact && c10::isFloatingType(dtype))
    return Pointwise<aclnn::ThresholdBackward>()(iterator, grad, self, limit, out);
  launch(aclnn::SWhere, *promoted(iterator, self) <= limit, out.new_zeros({}, dtype),
         promoted(iterator, grad), out);
}

// CANN lets a bound wrap around in an integer dtype, and refuses bounds in the wrong order.
void clamp_to_bounds(In self, const Scalar& low, const Scalar& high, Out out) {
  const ScalarType dtype = self.scalar_type();
  TORCH_CHECK(dtype != at::kByte || (low.toLong() >= 0 && high.toLong() >= 0),
              "cannot do hardtanh on an unsigned type with negative limits");
  const Scalar most = as_bound(high, dtype);
  const Scalar least = as_bound(low, dtype);
  launch(aclnn::Hardtanh, self, least.toDouble() > most.toDouble() ? most : least, most, out);
}

// The CPU rounds the limit to the tensor's dtype, and the 950 does not.
void hard_shrink(Iterator iterator, In self, const Scalar& limit, Out out) {
  Pointwise<aclnn::Hardshrink>()(iterator, self, converted(limit, iterator.common_dtype()), out);
}

Tensor composed_softshrink(In x, const Scalar& limit) { return x - x.clamp(-limit, limit); }

// The 950's kernel turns NaN into 0.
void soft_shrink(Iterator iterator, In self, const Scalar& limit, Out out) {
  if (chip().is_950 && self.is_floating_point())
    return Formula<composed_softshrink>()(iterator, self, limit, out);
  Pointwise<aclnn::Softshrink>()(iterator, self, limit, out);
}

Tensor composed_shrink_backward(In grad, In self, const Scalar& limit) {
  return at::where(self.abs() <= limit, 0, grad);
}

// CANN raises a negative limit to 0, or refuses it.
template <auto& kEntry>
void shrink_gradient(Iterator iterator, In grad, In self, const Scalar& given, Out out) {
  const Scalar limit = converted(given, iterator.common_dtype());
  if (limit.toDouble() < 0)
    return Formula<composed_shrink_backward>()(iterator, grad, self, limit, out);
  PointwiseOrFormula<kEntry, composed_shrink_backward>()(iterator, grad, self, limit, out);
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_threshold>("threshold", Body<apply_threshold>());
  define_structured<at::meta::structured_threshold_backward>("threshold_backward",
                                                             Body<threshold_gradient>());
  define_structured<UnaryMeta<const Scalar&, const Scalar&>>("hardtanh", Body<clamp_to_bounds>());
  define_structured<BinaryMeta<const Scalar&, const Scalar&>>("hardtanh_backward",
                                                              Pointwise<aclnn::HardtanhBackward>());
  define_structured<at::meta::structured_hardshrink>("hardshrink", Body<hard_shrink>());
  define_structured<at::meta::structured_softshrink>("softshrink", Body<soft_shrink>());
  define_structured<at::meta::structured_hardshrink_backward>(
      "hardshrink_backward", Body<shrink_gradient<aclnn::HardshrinkBackward>>());
  define_structured<at::meta::structured_softshrink_backward>(
      "softshrink_backward", Body<shrink_gradient<aclnn::SoftshrinkBackward>>());
}

}  // namespace npu
