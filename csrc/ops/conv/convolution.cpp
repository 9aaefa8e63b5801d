#include "abi/aclnn/conv.h"

#include <ATen/native/ConvUtils.h>

#include <ranges>
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/settings.h"

namespace npu {

namespace {

using Gradients = std::tuple<Tensor, Tensor, Tensor>;

at::MemoryFormat result_format(In input, In weight) {
  const at::MemoryFormat format = input.suggest_memory_format();
  return format != at::MemoryFormat::Contiguous ? format : weight.suggest_memory_format();
}

// For what CANN refuses: a matrix product for each tap of the filter. A convolution goes from a
// large tensor to a small one, and a transposed one the other way.
struct Taps {
  // Calls visit(the part of `padded` under the tap, the tap's [groups, small, large] matrices).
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

// ATen has checked the shapes and made a 1-d convolution a 2-d one.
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
  Tensor out = empty_on(input, sizes, std::nullopt, result_format(input, weight));
  if (try_launch(aclnn::Convolution, input, weight, bias, stride, padding, dilation, transposed,
                 output_padding, groups, out, convolution_setting.math_type()))
    return out;
  const Taps taps{stride, padding, dilation, groups};
  out.copy_(transposed ? taps.to_large(input, weight, sizes) : taps.to_small(input, weight, sizes));
  return is_given(bias) ? out.add_(along(*bias, 1, out)) : out;
}

Gradients convolve_backward(In grad, In input, In weight, IntArrayRef stride, IntArrayRef padding,
                            IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
                            int64_t groups, std::array<bool, 3> wanted) {
  const std::array bias_sizes{wanted[2] ? grad.size(1) : 0};
  const Tensor grad_input = wanted[0] ? empty_on(input, input.sizes()) : Tensor();
  const Tensor grad_weight = wanted[1] ? empty_on(weight, weight.sizes()) : Tensor();
  const Tensor grad_bias = wanted[2] ? empty_on(weight, bias_sizes) : Tensor();
  if (!try_launch(aclnn::ConvolutionBackward, grad, input, weight, bias_sizes, stride, padding,
                  dilation, transposed, output_padding, static_cast<int>(groups), wanted,
                  convolution_setting.math_type(), grad_input, grad_weight, grad_bias)) {
    const Taps taps{stride, padding, dilation, groups};
    if (wanted[0])
      grad_input.copy_(transposed ? taps.to_small(grad, weight, input.sizes())
                                  : taps.to_large(grad, weight, input.sizes()));
    if (wanted[1])
      grad_weight.copy_(
          taps.to_weight(transposed ? grad : input, transposed ? input : grad, weight.sizes()));
    if (wanted[2]) grad_bias.copy_(grad.flatten(2).sum(at::IntArrayRef{0, 2}));
  }
  return {grad_input, grad_weight, grad_bias};
}

// Those below are other back ends' kernels, which programs sometimes call by name.
template <bool kTransposed>
Tensor convolve_any(In input, In weight, MaybeIn bias, IntArrayRef stride, IntArrayRef padding,
                    IntArrayRef dilation, IntArrayRef output_padding, int64_t groups) {
  const bool batched = input.dim() == weight.dim();
  const Tensor out = at::convolution(batched ? input : input.unsqueeze(0), weight, bias, stride,
                                     padding, dilation, kTransposed, output_padding, groups);
  return batched ? out : out.squeeze(0);
}

Tensor convolve_plainly(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                        IntArrayRef stride, IntArrayRef padding) {
  return convolve_any<false>(input, weight, bias, stride, padding, 1, 0, 1);
}

Tensor convolve_dilated(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  return convolve_any<false>(input, weight, bias, stride, padding, dilation, 0, 1);
}

Tensor convolve_depthwise(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                          IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation) {
  return convolve_any<false>(input, weight, bias, stride, padding, dilation, 0, input.size(1));
}

Tensor convolve_transposed(In input, In weight, IntArrayRef /*window*/, MaybeIn bias,
                           IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                           IntArrayRef dilation) {
  return convolve_any<true>(input, weight, bias, stride, padding, dilation, output_padding, 1);
}

Gradients convolve_plainly_backward(In grad, In input, In weight, IntArrayRef /*window*/,
                                    IntArrayRef stride, IntArrayRef padding,
                                    std::array<bool, 3> wanted) {
  return at::convolution_backward(grad, input, weight, IntArrayRef{weight.size(0)}, stride, padding,
                                  1, false, 0, 1, wanted);
}

}  // namespace

ATEN_KERNELS {
  define(library, "convolution_overrideable", convolve);
  define(library, "convolution_backward_overrideable", convolve_backward);

  define(library, "_slow_conv2d_forward", convolve_plainly);
  define(library, "_slow_conv2d_backward.output_mask", convolve_plainly_backward);
  define(library, "slow_conv3d_forward", convolve_plainly);
  define(library, "slow_conv_dilated2d", convolve_dilated);
  define(library, "slow_conv_dilated3d", convolve_dilated);
  define(library, "slow_conv_transpose2d", convolve_transposed);
  define(library, "slow_conv_transpose3d", convolve_transposed);
  define(library, "_conv_depthwise2d", convolve_depthwise);
  define(library, "conv_depthwise3d", convolve_depthwise);

  define(
      library, "_nnpack_spatial_convolution",
      +[](In input, In weight, MaybeIn bias, IntArrayRef padding, IntArrayRef stride) {
        return convolve_any<false>(input, weight, bias, stride, padding, 1, 0, 1);
      });
}

}  // namespace npu
