#include "csrc/ops/conv/pooling_windows.h"

#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

Tensor lengths(const Windows& windows) { return windows.last - windows.first + 1; }
Tensor is_repeat(const Windows& windows) {
  return counting(windows.longest, windows.first) >= lengths(windows);
}

}  // namespace

Windows Windows::sliding(In self, int64_t size, int64_t count, int64_t length, int64_t stride,
                         int64_t padding, int64_t dilation) {
  const Tensor start = counting(count, self).unsqueeze(1) * stride - padding;
  const Tensor end = start + (length - 1) * dilation;
  return {at::where(start < 0, start.remainder(dilation), start),
          at::where(end >= size, size - 1 - (size - 1 - end).remainder(dilation), end), length,
          dilation, end.clamp_max(size + padding - 1) - start + 1};
}

Windows Windows::adaptive(In self, int64_t size, int64_t count) {
  const Tensor scaled = counting(count, self).unsqueeze(1) * size;
  return {scaled.floor_divide(count), (scaled + size - 1).floor_divide(count),
          std::min(size, (size - 1) / count + 2)};
}

Tensor Windows::places() const {
  return at::minimum(first + counting(longest, first) * step, last);
}

void pool_maxima(In self, const Axes& axes, Out out, Out indices) {
  if (out.numel() == 0) return;
  const int64_t first_dim = self.dim() - std::ssize(axes);
  // [..., windows so far, places in one]
  Tensor places = self.new_zeros({1, 1}, at::kLong);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Tensor outer =
        places.unsqueeze(-1).unsqueeze(-3) * self.size(first_dim + static_cast<int64_t>(axis));
    places = (outer + axes[axis].places().unsqueeze(-2).unsqueeze(-4)).flatten(-2).flatten(-3, -2);
  }
  const Tensor planes = self.flatten(first_dim);
  places =
      places.expand(ending_in(planes.unsqueeze(-1).sizes(), {places.size(-2), places.size(-1)}));
  const auto [maxima, which] =
      planes.gather(-1, places.flatten(-2)).view(places.sizes()).max(-1, /*keepdim=*/true);
  out.copy_(maxima.view(out.sizes()));
  indices.copy_(places.gather(-1, which).view(out.sizes()));
}

void route_to_maxima(In grad, In indices, int64_t axes, Out out) {
  const Tensor sums = empty_on(out, out.sizes(), accumulation_type(out)).zero_();
  sums.flatten(-axes).scatter_add_(-1, indices.flatten(-axes),
                                   grad.flatten(-axes).to(sums.scalar_type()));
  out.copy_(sums);
}

Tensor Averaging::forward(In self) const {
  Tensor sums = self.to(accumulation_type(self));
  int64_t dim = self.dim() - std::ssize(axes);
  Tensor counts = self.new_ones({}, at::kLong);
  for (const Windows& windows : axes) {
    const Tensor places = windows.places();
    sums = sums.movedim(dim, -1)
               .index_select(-1, flat(places))
               .unflatten(-1, places.sizes())
               .masked_fill_(is_repeat(windows), 0)
               .sum(-1)
               .movedim(-1, dim);
    counts = counts * along(count_padding ? windows.padded_length : lengths(windows), dim++, self);
  }
  if (divisor) counts.fill_(*divisor);
  return self.is_floating_point() ? sums / counts : sums.div(counts, "trunc");
}

Tensor Averaging::backward(In grad, IntArrayRef sizes) const {
  Tensor shares = grad.to(accumulation_type(grad));
  if (divisor) shares = shares / *divisor;
  int64_t dim = grad.dim() - std::ssize(axes);
  for (const Windows& windows : axes) {
    Tensor spread = shares.movedim(dim, -1).unsqueeze(-1);
    if (!divisor) spread = spread / (count_padding ? windows.padded_length : lengths(windows));
    spread = at::where(is_repeat(windows), 0, spread).flatten(-2);
    shares = spread.new_zeros(ending_in(spread.sizes(), sizes[dim]))
                 .index_add_(-1, flat(windows.places()), spread)
                 .movedim(-1, dim);
    ++dim;
  }
  return shares;
}

}  // namespace npu
