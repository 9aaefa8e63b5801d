// Pooling, unpooling and their gradients.
#include "abi/aclnn/conv.h"

#include "emulator/opapi/kernel.h"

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

KERNEL(AvgPool2d,
       [](In self, IntArrayRef window, IntArrayRef stride, IntArrayRef padding, bool ceil_mode,
          bool count_padding, int64_t fixed_divisor, int8_t /*math_type*/, Out out) {
         store(out, at::avg_pool2d(widened(self), window, stride, padding, ceil_mode, count_padding,
                                   divisor(fixed_divisor)));
       });
KERNEL(AvgPool2dBackward, [](In grad, In self, IntArrayRef window, IntArrayRef stride,
                             IntArrayRef padding, bool ceil_mode, bool count_padding,
                             int64_t fixed_divisor, int8_t /*math_type*/, Out out) {
  store(out, at::avg_pool2d_backward(widened(grad), widened(self), window, stride, padding,
                                     ceil_mode, count_padding, divisor(fixed_divisor)));
});

KERNEL(AdaptiveAvgPool2d, [](In self, IntArrayRef size, Out out) {
  store(out, at::_adaptive_avg_pool2d(widened(self), size));
});
KERNEL(AdaptiveAvgPool2dBackward, [](In grad, In self, Out out) {
  store(out, at::_adaptive_avg_pool2d_backward(widened(grad), widened(self)));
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
KERNEL(AdaptiveMaxPool3d, [](In self, IntArrayRef size, Out out, Out indices) {
  store(out, indices, at::adaptive_max_pool3d(self, size));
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
  store(out, at::_adaptive_avg_pool3d_backward(widened(grad), widened(self)));
});

}  // namespace emu
