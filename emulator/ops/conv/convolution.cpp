// Convolutions and their gradients.
#include "abi/aclnn/conv.h"

#include "emulator/numerics/cube.h"

namespace emu {
namespace {

// Returns one padding for each dimension. CANN also accepts one for each side.
IntArrayRef symmetric(IntArrayRef padding, In input, at::DimVector& storage) {
  if (std::ssize(padding) != 2 * (input.dim() - 2)) return padding;
  for (size_t i = 0; i < padding.size(); i += 2) {
    TORCH_CHECK(padding[i] == padding[i + 1], "uneven padding is not emulated");
    storage.push_back(padding[i]);
  }
  return storage;
}

}  // namespace

KERNEL(Convolution, [](In input, In weight, In bias, IntArrayRef stride, IntArrayRef padding,
                       IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
                       int64_t groups, Out out, int8_t math_type) {
  at::DimVector sides;
  store(out, at::convolution(cube_operand(input, math_type), cube_operand(weight, math_type),
                             if_defined(widened(bias)), stride, symmetric(padding, input, sides),
                             dilation, transposed, output_padding, groups));
});

KERNEL(ConvolutionBackward,
       [](In grad, In input, In weight, IntArrayRef bias_sizes, IntArrayRef stride,
          IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
          int groups, Bools wanted, int8_t math_type, Out grad_input, Out grad_weight,
          Out grad_bias) {
         at::DimVector sides;
         const auto [for_input, for_weight, for_bias] = at::convolution_backward(
             cube_operand(grad, math_type), cube_operand(input, math_type),
             cube_operand(weight, math_type), bias_sizes, stride, symmetric(padding, input, sides),
             dilation, transposed, output_padding, groups, gradient_mask(wanted));
         if (wanted[0]) store(grad_input, for_input);
         if (wanted[1]) store(grad_weight, for_weight);
         if (wanted[2]) store(grad_bias, for_bias);
       });

KERNEL(ConvDepthwise2d, [](In input, In weight, IntArrayRef /*window*/, In bias, IntArrayRef stride,
                           IntArrayRef padding, IntArrayRef dilation, Out out, int8_t math_type) {
  store(out, at::conv2d(cube_operand(input, math_type), cube_operand(weight, math_type),
                        if_defined(widened(bias)), stride, padding, dilation, input.size(1)));
});

KERNEL(ConvTbc, [](In input, In weight, In bias, int64_t padding, Out out, int8_t math_type) {
  store(out, at::conv_tbc(cube_operand(input, math_type), cube_operand(weight, math_type),
                          widened(bias), padding));
});
KERNEL(ConvTbcBackward, [](In grad, In input, In weight, In bias, int64_t padding, int8_t math_type,
                           Out grad_input, Out grad_weight, Out grad_bias) {
  const auto [for_input, for_weight, for_bias] = at::conv_tbc_backward(
      cube_operand(grad, math_type).contiguous(), cube_operand(input, math_type).contiguous(),
      cube_operand(weight, math_type), widened(bias), padding);
  store(grad_input, for_input);
  store(grad_weight, for_weight);
  store(grad_bias, for_bias);
});

}  // namespace emu
