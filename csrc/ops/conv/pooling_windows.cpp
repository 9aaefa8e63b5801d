// Pooling composed from gathers. See pooling_windows.h.
#include "csrc/ops/conv/pooling_windows.h"

#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

Tensor window_lengths(const Windows& windows) { return windows.last - windows.first + 1; }
Tensor is_repeat(const Windows& windows) {
  return arange_on(windows.longest, windows.first) >= window_lengths(windows);
}

}  // namespace

Windows Windows::sliding(In self, int64_t size, int64_t count, int64_t length, int64_t stride,
                         int64_t padding, int64_t dilation) {
  const Tensor start = arange_on(count, self).unsqueeze(1) * stride - padding;
  const Tensor end = start + (length - 1) * dilation;
  return {at::where(start < 0, start.remainder(dilation), start),
          at::where(end >= size, size - 1 - (size - 1 - end).remainder(dilation), end), length,
          dilation, end.clamp_max(size + padding - 1) - start + 1};
}

Windows Windows::adaptive(In self, int64_t size, int64_t count) {
  const Tensor scaled = arange_on(count, self).unsqueeze(1) * size;
  return {scaled.floor_divide(count), (scaled + size - 1).floor_divide(count),
          std::min(size, (size - 1) / count + 2)};
}

Tensor Windows::positions() const {
  return at::minimum(first + arange_on(longest, first) * step, last);
}

void composed_max_pool(In self, const Axes& axes, Out out, Out indices) {
  if (out.numel() == 0) return;
  const int64_t first_dim = self.dim() - std::ssize(axes);
  // The shape is [..., windows over the axes so far, positions in one window].
  Tensor positions = self.new_zeros({1, 1}, at::kLong);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Tensor outer =
        positions.unsqueeze(-1).unsqueeze(-3) * self.size(first_dim + static_cast<int64_t>(axis));
    positions =
        (outer + axes[axis].positions().unsqueeze(-2).unsqueeze(-4)).flatten(-2).flatten(-3, -2);
  }
  const Tensor planes = self.flatten(first_dim);
  positions = positions.expand(
      ending_in(planes.unsqueeze(-1).sizes(), {positions.size(-2), positions.size(-1)}));
  const auto [maxima, argmax] =
      planes.gather(-1, positions.flatten(-2)).view(positions.sizes()).max(-1, /*keepdim=*/true);
  out.copy_(maxima.view(out.sizes()));
  indices.copy_(positions.gather(-1, argmax).view(out.sizes()));
}

void composed_max_pool_backward(In grad, In indices, int64_t axes, Out out) {
  const Tensor sums = empty_on(out, out.sizes(), accumulation_type(out)).zero_();
  sums.flatten(-axes).scatter_add_(-1, indices.flatten(-axes),
                                   grad.flatten(-axes).to(sums.scalar_type()));
  out.copy_(sums);
}

Tensor ComposedAvgPool::forward(In self) const {
  Tensor sums = self.to(accumulation_type(self));
  int64_t dim = self.dim() - std::ssize(axes);
  Tensor counts = self.new_ones({}, at::kLong);
  for (const Windows& windows : axes) {
    const Tensor positions = windows.positions();
    sums = sums.movedim(dim, -1)
               .index_select(-1, flat(positions))
               .unflatten(-1, positions.sizes())
               .masked_fill_(is_repeat(windows), 0)
               .sum(-1)
               .movedim(-1, dim);
    counts = counts *
             along(count_padding ? windows.padded_length : window_lengths(windows), dim++, self);
  }
  if (divisor) counts.fill_(*divisor);
  return self.is_floating_point() ? sums / counts : sums.div(counts, "trunc");
}

Tensor ComposedAvgPool::backward(In grad, IntArrayRef sizes) const {
  Tensor grad_input = grad.to(accumulation_type(grad));
  if (divisor) grad_input = grad_input / *divisor;
  int64_t dim = grad.dim() - std::ssize(axes);
  for (const Windows& windows : axes) {
    Tensor spread = grad_input.movedim(dim, -1).unsqueeze(-1);
    if (!divisor)
      spread = spread / (count_padding ? windows.padded_length : window_lengths(windows));
    spread = at::where(is_repeat(windows), 0, spread).flatten(-2);
    grad_input = spread.new_zeros(ending_in(spread.sizes(), sizes[dim]))
                     .index_add_(-1, flat(windows.positions()), spread)
                     .movedim(-1, dim);
    ++dim;
  }
  return grad_input;
}

}  // namespace npu
