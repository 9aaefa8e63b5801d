// Interpolation composed from gathers. See resampling_taps.h.
#include "csrc/ops/conv/resampling_taps.h"

#include <cmath>

#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

// For one axis, the input positions that each output reads, and their weights. Both have a row for
// each output. Nearest-neighbour interpolation has no weights.
struct Taps {
  Tensor positions, weights;
};

// The distance in the input between neighbouring outputs, rounded as ATen does for this dtype.
template <class Real>
double tap_spacing(const Interpolation& interpolation, size_t axis) {
  const int64_t from = interpolation.plane[axis];
  const int64_t to = interpolation.size[axis];
  if (interpolation.align_corners)
    return to > 1 ? static_cast<Real>(from - 1) / static_cast<Real>(to - 1) : 0;
  const double scale = interpolation.scales[axis].value_or(0);
  return scale > 0 ? static_cast<Real>(1 / scale) : static_cast<Real>(from) / static_cast<Real>(to);
}

// Keys' cubic convolution kernel with the parameter `a`.
Tensor cubic_weights(In distance, double a) {
  const Tensor near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Tensor far = (((distance - 5) * distance + 8) * distance - 4) * a;
  return at::where(distance < 1, near, far).masked_fill_(distance >= 2, 0);
}

Taps nearest_taps(const Interpolation& interpolation, size_t axis, In model, bool is_backward) {
  const int64_t from = interpolation.plane[axis];
  const int64_t to = interpolation.size[axis];
  double spacing = tap_spacing<float>(interpolation, axis);
  // ATen's gradient, and its kernel for small images, ignore the scale of these two sizes.
  const bool is_small =
      interpolation.size.size() == 2 && c10::sum_integers(interpolation.size) <= 128;
  const bool is_exact = interpolation.filter == Filter::kNearestExact;
  if (!is_exact && (is_backward || is_small) && (to == from || to == 2 * from))
    spacing = to == from ? 1 : 0.5;
  const Tensor outputs = arange_on(to, model).to(at::kFloat).add_(is_exact ? 0.5 : 0);
  return {outputs.mul_(spacing).to(at::kLong).clamp_max_(from - 1), {}};
}

Taps weighted_taps(const Interpolation& interpolation, size_t axis, In model) {
  const Filter filter = interpolation.filter;
  const int64_t from = interpolation.plane[axis];
  const double spacing = model.scalar_type() == at::kDouble
                             ? tap_spacing<double>(interpolation, axis)
                             : tap_spacing<float>(interpolation, axis);
  const auto count = [&](int64_t length) { return arange_on(length, model).to(model.dtype()); };
  const Tensor outputs = count(interpolation.size[axis]).unsqueeze(1);
  const bool is_cubic = filter == Filter::kCubic || filter == Filter::kCubicAA;
  Tensor positions;
  Tensor weights;
  if (filter == Filter::kLinear || filter == Filter::kCubic) {
    Tensor centres =
        interpolation.align_corners ? outputs * spacing : (outputs + 0.5) * spacing - 0.5;
    if (!is_cubic) centres = centres.clamp_min(0);
    const Tensor left = centres.floor().clamp_max(from - 1);
    const Tensor offsets = is_cubic ? count(4) - 1 : count(2);
    const Tensor distance = ((centres - left).clamp(0, 1) - offsets).abs();
    positions = left + offsets;
    weights = is_cubic ? cubic_weights(distance, -0.75) : 1 - distance;
  } else {
    // Antialiasing stretches the filter by the factor by which the axis shrinks.
    const double stretch = std::max(spacing, 1.0);
    const double support = (is_cubic ? 2 : 1) * stretch;
    const Tensor centres = (outputs + 0.5) * spacing;
    positions = (centres - support + 0.5).floor().clamp_min(0) +
                count(std::min(2 * static_cast<int64_t>(std::ceil(support)) + 1, from));
    const Tensor distance = ((positions - centres + 0.5) / stretch).abs();
    weights = is_cubic ? cubic_weights(distance, -0.5) : (1 - distance).clamp_min(0);
    weights.masked_fill_(positions >= from, 0);
    const Tensor total = weights.sum(1, /*keepdim=*/true);
    weights = weights / total.masked_fill(total == 0, 1);
  }
  return {positions.to(at::kLong).clamp_(0, from - 1), weights};
}

// Whether ATen copies this axis, whatever its scale.
bool is_copied(const Interpolation& interpolation, size_t axis, bool is_backward) {
  if (interpolation.plane[axis] != interpolation.size[axis]) return false;
  if (interpolation.align_corners || interpolation.scales[axis].value_or(1) == 1) return true;
  switch (interpolation.filter) {
    case Filter::kLinear:
      return true;
    case Filter::kCubic:
      return is_backward && interpolation.plane == interpolation.size;
    case Filter::kLinearAA:
    case Filter::kCubicAA:
      return !is_backward;
    default:
      return false;
  }
}

// Multiplies by the weights. An antialiasing filter's rows are padded with taps of weight 0, which
// must not turn an infinity into NaN.
Tensor apply_weights(In values, In weights, Filter filter) {
  Tensor products = values * weights;
  return filter >= Filter::kLinearAA ? products.masked_fill_(weights == 0, 0) : products;
}

}  // namespace

Tensor Interpolation::forward(In self) const {
  Tensor result = is_nearest(filter) ? self : self.to(accumulation_type(self));
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (is_copied(*this, axis, /*is_backward=*/false)) continue;
    const auto dim = static_cast<int64_t>(axis) + 2;
    if (is_nearest(filter)) {
      result = result.index_select(dim, nearest_taps(*this, axis, self, false).positions);
      continue;
    }
    const auto [positions, weights] = weighted_taps(*this, axis, result);
    const Tensor values =
        result.movedim(dim, -1).index_select(-1, flat(positions)).unflatten(-1, positions.sizes());
    result = apply_weights(values, weights, filter).sum(-1).movedim(-1, dim);
  }
  return result;
}

Tensor Interpolation::backward(In grad) const {
  Tensor result = grad.to(accumulation_type(grad));
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (is_copied(*this, axis, /*is_backward=*/true)) continue;
    const auto dim = static_cast<int64_t>(axis) + 2;
    const auto [positions, weights] = is_nearest(filter) ? nearest_taps(*this, axis, grad, true)
                                                         : weighted_taps(*this, axis, result);
    Tensor spread = result.movedim(dim, -1);
    if (weights.defined())
      spread = apply_weights(spread.unsqueeze(-1), weights, filter).flatten(-2);
    result = spread.new_zeros(ending_in(spread.sizes(), plane[axis]))
                 .index_add_(-1, flat(positions), spread)
                 .movedim(-1, dim);
  }
  return result;
}

}  // namespace npu
