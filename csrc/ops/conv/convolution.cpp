// Convolutions and their gradients.
#include "abi/aclnn/conv.h"

#include <ATen/native/ConvUtils.h>

#include <ranges>
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/settings.h"

namespace npu {

namespace {

using Gradients = std::tuple<Tensor, Tensor, Tensor>;

at::MemoryFormat conv_memory_format(In input, In weight) {
  const at::MemoryFormat format = input.suggest_memory_format();
  return format != at::MemoryFormat::Contiguous ? format : weight.suggest_memory_format();
}

// Computes a convolution that CANN refuses, with one matmul for each tap (position) of the filter.
// A convolution maps a `large` tensor to a `small` one, and a transposed convolution does the
// reverse.
struct ConvolutionByMatmul {
  // For each tap, calls `visit` with the slice of `padded` that the tap reads, and with the tap's
  // weights as [groups, small channels, large channels].
  template <class Visit>
  void for_each(In padded, In weight, IntArrayRef small_sizes, const Visit& visit) const {
    const Tensor matrices = weight.flatten(2).unflatten(0, {groups, -1});
    for (int64_t tap = 0; tap < matrices.size(-1); ++tap) {
      Tensor part = padded;
      for (int64_t dim = weight.dim() - 1, rest = tap; dim >= 2; rest /= weight.size(dim--)) {
        const int64_t start = rest % weight.size(dim) * dilation[dim - 2];
        const int64_t step = stride[dim - 2];
        part = part.slice(dim, start, start + (small_sizes[dim] - 1) * step + 1, step);
      }
      visit(part, matrices.select(-1, tap));
    }
  }

  Tensor grouped(In tensor) const { return tensor.flatten(2).unflatten(1, {groups, -1}); }

  Tensor pad(In large, int64_t sign = 1) const {
    at::DimVector amounts;
    for (const int64_t amount : padding | std::views::reverse) amounts.append(2, sign * amount);
    return at::constant_pad_nd(large, amounts);
  }

  Tensor to_small(In large, In weight, IntArrayRef sizes) const {
    const Tensor small = large.new_zeros(sizes);
    for_each(pad(large), weight, sizes,
             [&](In part, In matrices) { grouped(small).add_(matrices.matmul(grouped(part))); });
    return small;
  }

  Tensor to_large(In small, In weight, IntArrayRef sizes) const {
    const Tensor padded = pad(small.new_zeros(sizes));
    for_each(padded, weight, small.sizes(), [&](In part, In matrices) {
      part.add_(matrices.mT().matmul(grouped(small)).reshape(part.sizes()));
    });
    return pad(padded, -1);
  }

  Tensor to_weight(In large, In small, IntArrayRef sizes) const {
    const Tensor weight = empty_on(large, sizes);
    for_each(pad(large), weight, small.sizes(), [&](In part, In matrices) {
      matrices.copy_(grouped(small).matmul(grouped(part).mT()).sum(0));
    });
    return weight;
  }

  IntArrayRef stride, padding, dilation;
  int64_t groups;
};

// ATen has already checked the shapes, and turned a 1-d convolution into a 2-d one.
Tensor convolve(In input, In weight, MaybeIn bias, IntArrayRef stride, IntArrayRef padding,
                IntArrayRef dilation, bool transposed, IntArrayRef output_padding, int64_t groups) {
  TORCH_CHECK(input.dtype() == weight.dtype(), "Input type (", input.toString(),
              ") and weight type (", weight.toString(), ") should be the same");
  TORCH_CHECK(!is_given(bias) || input.dtype() == bias->dtype(), "Input type (", input.toString(),
              ") and bias type (", bias->toString(), ") should be the same");
  const auto sizes =
      transposed
          ? at::native::conv_input_size(input.sizes(), weight.sizes(), padding, output_padding,
                                        stride, dilation, groups)
          : at::native::conv_output_size(input.sizes(), weight.sizes(), padding, stride, dilation);
  Tensor out = empty_on(input, sizes, std::nullopt, conv_memory_format(input, weight));
  if (try_launch(aclnn::Convolution, input, weight, bias, stride, padding, dilation, transposed,
                 output_padding, groups, out, convolution_setting.math_type()))
    return out;
  const ConvolutionByMatmul composed{stride, padding, dilation, groups};
  out.copy_(transposed ? composed.to_large(input, weight, sizes)
                       : composed.to_small(input, weight, sizes));
  return is_given(bias) ? out.add_(along(*bias, 1, out)) : out;
}

Gradients convolve_backward(In grad, In input, In weight, IntArrayRef stride, IntArrayRef padding,
                            IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
                            int64_t groups, std::array<bool, 3> output_mask) {
  const std::array bias_sizes{output_mask[2] ? grad.size(1) : 0};
  const Tensor grad_input = output_mask[0] ? empty_on(input, input.sizes()) : Tensor();
  const Tensor grad_weight = output_mask[1] ? empty_on(weight, weight.sizes()) : Tensor();
  const Tensor grad_bias = output_mask[2] ? empty_on(weight, bias_sizes) : Tensor();
  if (!try_launch(aclnn::ConvolutionBackward, grad, input, weight, bias_sizes, stride, padding,
                  dilation, transposed, output_padding, static_cast<int>(groups), output_mask,
                  convolution_setting.math_type(), grad_input, grad_weight, grad_bias)) {
    const ConvolutionByMatmul composed{stride, padding, dilation, groups};
    if (output_mask[0])
      grad_input.copy_(transposed ? composed.to_small(grad, weight, input.sizes())
                                  : composed.to_large(grad, weight, input.sizes()));
    if (output_mask[1])
      grad_weight.copy_(
          composed.to_weight(transposed ? grad : input, transposed ? input : grad, weight.sizes()));
    if (output_mask[2]) grad_bias.copy_(grad.flatten(2).sum(at::IntArrayRef{0, 2}));
  }
  return {grad_input, grad_weight, grad_bias};
}

// The functions below stand in for other backends' kernels, which programs sometimes call by name.
template <bool kTransposed>
Tensor convolve_with_optional_batch(In input, In weight, MaybeIn bias, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation,
                                    IntArrayRef output_padding, int64_t groups) {
  const bool batched = input.dim() == weight.dim();
  const Tensor out = at::convolution(batched ? input : input.unsqueeze(0), weight, bias, stride,
                                     padding, dilation, kTransposed, output_padding, groups);
  return batched ? out : out.squeeze(0);
}

Tensor slow_conv(In input, In weight, IntArrayRef /*window*/, MaybeIn bias, IntArrayRef stride,
                 IntArrayRef padding) {
  return convolve_with_optional_batch<false>(input, weight, bias, stride, padding, 1, 0, 1);
}

Tensor convolve_dilated(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  return convolve_with_optional_batch<false>(input, weight, bias, stride, padding, dilation, 0, 1);
}

Tensor convolve_depthwise(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                          IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  return convolve_with_optional_batch<false>(input, weight, bias, stride, padding, dilation, 0,
                                             input.size(1));
}

Tensor convolve_transposed(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                           IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                           IntArrayRef dilation) {
  return convolve_with_optional_batch<true>(input, weight, bias, stride, padding, dilation,
                                            output_padding, 1);
}

Gradients slow_conv_backward(In grad, In input, In weight, IntArrayRef /*window*/,
                             IntArrayRef stride, IntArrayRef padding,
                             std::array<bool, 3> output_mask) {
  return at::convolution_backward(grad, input, weight, IntArrayRef{weight.size(0)}, stride, padding,
                                  1, false, 0, 1, output_mask);
}

}  // namespace

ATEN_KERNELS {
  define("convolution_overrideable", convolve);
  define("convolution_backward_overrideable", convolve_backward);

  define("_slow_conv2d_forward", slow_conv);
  define("_slow_conv2d_backward.output_mask", slow_conv_backward);
  define("slow_conv3d_forward", slow_conv);
  define("slow_conv_dilated2d", convolve_dilated);
  define("slow_conv_dilated3d", convolve_dilated);
  define("slow_conv_transpose2d", convolve_transposed);
  define("slow_conv_transpose3d", convolve_transposed);
  define("_conv_depthwise2d", convolve_depthwise);
  define("conv_depthwise3d", convolve_depthwise);

  define(
      "_nnpack_spatial_convolution",
      +[](In input, In weight, MaybeIn bias, IntArrayRef padding, IntArrayRef stride) {
        return convolve_with_optional_batch<false>(input, weight, bias, stride, padding, 1, 0, 1);
      });
}

}  // namespace npu
