// Pooling, unpooling and their gradients.
#include "abi/aclnn/conv.h"

#include <algorithm>

#include "emulator/ops/conv/chip_family.h"

namespace emu {
namespace {

std::optional<int64_t> divisor(int64_t value) {
  return value != 0 ? std::optional(value) : std::nullopt;
}

// Views the mask as the indices of the maxima; CANN leaves its contents to the kernel. Returns an
// undefined tensor if they do not fit, as for a window of one element, and the backward kernel then
// recomputes them.
Tensor indices_in_mask(In mask, In pooled) {
  const int64_t bytes = pooled.numel() * 4;
  return mask.numel() < bytes
             ? Tensor()
             : mask.view(-1).narrow(0, 0, bytes).view(at::kInt).view(pooled.sizes());
}

// Adds each gradient at the index of its maximum. Unlike ATen's kernels, this checks the indices.
void max_pool_backward(In grad, In self, In argmax, int64_t axes, Out out) {
  const Tensor wide = widened(grad);
  const bool is_direct =
      out.is_contiguous() && out.dtype() == wide.dtype() && out.is_same_size(self);
  const Tensor result = is_direct ? out.zero_() : wide.new_zeros(self.sizes());
  result.flatten(-axes).scatter_add_(-1, argmax.flatten(-axes).to(at::kLong), wide.flatten(-axes));
  if (!is_direct) store(out, result);
}

void unpool(In self, In argmax, int64_t axes, Out out) {
  const Tensor result = self.new_zeros(out.sizes());
  result.flatten(-axes).scatter_(-1, argmax.flatten(-axes).to(at::kLong), self.flatten(-axes));
  out.copy_(result);
}

int64_t window_area(IntArrayRef window) { return window.front() * window.back(); }

bool covers_plane(IntArrayRef window, In self) {
  return window.front() == self.size(-2) && window.back() == self.size(-1);
}

// Whether a 2-D average, or its gradient, runs as a convolution on the cube unit.
bool averages_on_cube(In self, IntArrayRef window, bool ceil_mode, int64_t fixed_divisor) {
  if (is_950() || std::abs(fixed_divisor) > 255) return false;
  const int64_t longest = std::ranges::max(window);
  if (is_310p()) return longest <= 255;
  const int64_t height = self.size(-2);
  const int64_t width = self.size(-1);
  return (window_area(window) <= 255 || longest <= 20) && !ceil_mode && self.size(-3) < 65536 &&
         std::max(height, width) < 2 * std::min(height, width);
}

Tensor through_float16(In tensor) { return widened(converted(tensor, at::kHalf)); }

// The gradient of an average over the whole plane multiplies by a float32 reciprocal that has been
// converted to the tensor's dtype.
void spread_over_plane(In grad, In self, int64_t axes, Out out) {
  const auto area =
      static_cast<double>(c10::multiply_integers(self.sizes().slice(self.dim() - axes)));
  const Tensor share = at::full({}, static_cast<float>(1 / area), self.scalar_type());
  store(out, (grad * share).expand(self.sizes()));
}

}  // namespace

KERNEL(MaxPool3dWithArgmax, [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                               IntArrayRef dilation, bool ceil_mode, Out out, Out indices) {
  store(out, indices,
        at::max_pool3d_with_indices(self, window, stride, padding, dilation, ceil_mode));
});
KERNEL(MaxPool3dWithArgmaxBackward,
       [](In grad, In self, In indices, IntArrayRef /*window*/, IntArrayRef /*stride*/,
          IntArrayRef /*padding*/, IntArrayRef /*dilation*/, bool /*ceil_mode*/,
          Out out) { max_pool_backward(grad, self, indices, 3, out); });

KERNEL(AvgPool2d, [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                     bool ceil_mode, bool count_padding, int64_t fixed_divisor, int8_t math_type,
                     Out out) {
  const bool is_global = covers_plane(window, self) && std::ranges::max(padding) == 0;
  const bool on_cube = !is_global && averages_on_cube(self, window, ceil_mode, fixed_divisor);
  const bool narrows = self.scalar_type() == at::kFloat && !is_950() &&
                       (is_310p() || (math_type == ACL_CUBE_USE_FP16 && (on_cube || is_global)));
  // The cube unit divides every window by its full area, even one that ceil_mode has cut short.
  if (on_cube && count_padding && fixed_divisor == 0) fixed_divisor = window_area(window);
  const auto average = [&](In values, int64_t by) {
    return at::avg_pool2d(values, window, stride, padding, ceil_mode, count_padding, divisor(by));
  };
  const Tensor values = narrows ? through_float16(self) : widened(self);
  if (!on_cube || fixed_divisor != 0 || !(narrows || self.scalar_type() == at::kHalf))
    return store(out, average(values, fixed_divisor));
  // Without the padding, it stores the sums in float16, and another kernel divides them.
  const Tensor counts = average(values.new_ones({1, self.size(-2), self.size(-1)}), 1);
  store(out, through_float16(average(values, 1)).div_(counts));
});
KERNEL(AvgPool2dBackward, [](In grad, In self, IntArrayRef window, IntArrayRef stride,
                             IntArrayRef padding, bool ceil_mode, bool count_padding,
                             int64_t fixed_divisor, int8_t math_type, Out out) {
  const bool narrows =
      math_type == ACL_CUBE_ALLOW_FP32_DOWN_PRECISION || math_type == ACL_CUBE_USE_FP16;
  // The path for a window as large as the plane ignores the padding, and may hold the window's area
  // in float16.
  if (fixed_divisor == 0 && covers_plane(window, self) && std::ranges::min(window) >= 10 &&
      grad.size(-2) * grad.size(-1) == 1) {
    const ScalarType dtype = narrows || grad.scalar_type() == at::kHalf ? at::kHalf : at::kFloat;
    const Tensor area = at::full({1}, window_area(window), at::kFloat).to(dtype);
    return store(out, (grad.to(dtype) / area).expand(self.sizes()));
  }
  const bool on_cube =
      averages_on_cube(self, window, ceil_mode, fixed_divisor) && (is_310p() || count_padding);
  if (on_cube && count_padding && fixed_divisor == 0) fixed_divisor = window_area(window);
  store(out, at::avg_pool2d_backward(on_cube && narrows ? through_float16(grad) : widened(grad),
                                     widened(self), window, stride, padding, ceil_mode,
                                     count_padding, divisor(fixed_divisor)));
});

KERNEL(AdaptiveAvgPool2d, [](In self, IntArrayRef size, Out out) {
  store(out, at::_adaptive_avg_pool2d(widened(self), size));
});
KERNEL(AdaptiveAvgPool2dBackward, [](In grad, In self, Out out) {
  if (grad.size(-2) * grad.size(-1) == 1) return spread_over_plane(grad, self, 2, out);
  // The 310P uses matmuls, which it has only in float16.
  store(out, at::_adaptive_avg_pool2d_backward(is_310p() ? through_float16(grad) : widened(grad),
                                               widened(self)));
});

KERNEL(MaxPool2dWithMask, [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                             IntArrayRef dilation, bool ceil_mode, Out out, Out mask) {
  const auto [values, argmax] =
      at::max_pool2d_with_indices(self, window, stride, padding, dilation, ceil_mode);
  store(out, values);
  store(indices_in_mask(mask, out), argmax);
});
KERNEL(MaxPool2dWithMaskBackward,
       [](In grad, In self, In mask, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
          IntArrayRef dilation, bool ceil_mode, Out out) {
         Tensor argmax = indices_in_mask(mask, grad);
         if (!argmax.defined())
           argmax = std::get<1>(
               at::max_pool2d_with_indices(self, window, stride, padding, dilation, ceil_mode));
         max_pool_backward(grad, self, argmax, 2, out);
       });

KERNEL(MaxPool2dWithIndices,
       [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
          IntArrayRef dilation, bool ceil_mode, Out out, Out indices) {
         store(out, indices,
               at::max_pool2d_with_indices(self, window, stride, padding, dilation, ceil_mode));
       });
KERNEL(MaxPool2dWithIndicesBackward,
       [](In grad, In self, In indices, IntArrayRef /*window*/, IntArrayRef /*stride*/,
          IntArrayRef /*padding*/, IntArrayRef /*dilation*/, bool /*ceil_mode*/,
          Out out) { max_pool_backward(grad, self, indices, 2, out); });

KERNEL(AdaptiveMaxPool2d, [](In self, IntArrayRef size, Out out, Out indices) {
  store(out, indices, at::adaptive_max_pool2d(self, size));
});
KERNEL(AdaptiveMaxPool3d, [](In self, IntArrayRef /*size*/, Out out, Out indices) {
  store(out, indices, at::adaptive_max_pool3d(self, out.sizes().slice(out.dim() - 3)));
});
KERNEL(AdaptiveMaxPool2dBackward, [](In grad, In self, In indices, Out out) {
  max_pool_backward(grad, self, indices, 2, out);
});
KERNEL(AdaptiveMaxPool3dBackward, [](In grad, In self, In indices, Out out) {
  max_pool_backward(grad, self, indices, 3, out);
});

KERNEL(MaxUnpool2d,
       [](In self, In indices, IntArrayRef /*size*/, Out out) { unpool(self, indices, 2, out); });
KERNEL(MaxUnpool3d, [](In self, In indices, IntArrayRef /*size*/, IntArrayRef /*stride*/,
                       IntArrayRef /*padding*/, Out out) { unpool(self, indices, 3, out); });

KERNEL(AvgPool3d, [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
                     bool ceil_mode, bool count_padding, int64_t fixed_divisor, Out out) {
  store(out, at::avg_pool3d(widened(self), window, stride, padding, ceil_mode, count_padding,
                            divisor(fixed_divisor)));
});
KERNEL(AvgPool3dBackward,
       [](In grad, In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding,
          bool ceil_mode, bool count_padding, int64_t fixed_divisor, Out out) {
         store(out, at::avg_pool3d_backward(widened(grad), widened(self), window, stride, padding,
                                            ceil_mode, count_padding, divisor(fixed_divisor)));
       });
KERNEL(AdaptiveAvgPool3d, [](In self, IntArrayRef size, Out out) {
  store(out, at::_adaptive_avg_pool3d(widened(self), size));
});
KERNEL(AdaptiveAvgPool3dBackward, [](In grad, In self, Out out) {
  if (grad.size(-3) * grad.size(-2) * grad.size(-1) == 1)
    return spread_over_plane(grad, self, 3, out);
  store(out, at::_adaptive_avg_pool3d_backward(widened(grad), widened(self)));
});

}  // namespace emu
