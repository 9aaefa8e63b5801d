// Convolutions and their gradients.
#include "abi/aclnn/conv.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/ops/conv/chip_family.h"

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

Tensor convolution_operand(In tensor, int8_t math_type) {
  return tensor.itemsize() == 1 ? decoded(tensor) : cube_operand(tensor, math_type);
}

// If the cube unit is given float16 operands, its result is in float16 too.
void store_convolved(In out, In values, int8_t math_type) {
  if (out.itemsize() == 1) return encode(out, values);
  store(out, is_310p() || math_type == ACL_CUBE_USE_FP16 ? converted(values, at::kHalf) : values);
}

// A 1-D convolution of one channel, whose windows lie side by side and are longer than 63, runs as
// a matmul that leaves out the bias.
bool drops_bias(In input, In weight, IntArrayRef stride, IntArrayRef padding,
                IntArrayRef dilation) {
  return input.dim() == 3 && input.size(1) == 1 && stride[0] > 63 && stride[0] == weight.size(2) &&
         padding.front() == 0 && padding.back() == 0 && dilation[0] == 1;
}

}  // namespace

KERNEL(Convolution, [](In input, In weight, In bias, IntArrayRef stride, IntArrayRef padding,
                       IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
                       int64_t groups, Out out, int8_t math_type) {
  at::DimVector sides;
  const bool adds_bias = transposed || !drops_bias(input, weight, stride, padding, dilation);
  store_convolved(
      out,
      at::convolution(convolution_operand(input, math_type), convolution_operand(weight, math_type),
                      adds_bias ? if_defined(widened(bias)) : std::nullopt, stride,
                      symmetric(padding, input, sides), dilation, transposed,
                      transposed ? output_padding : IntArrayRef{0}, groups),
      math_type);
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
  store_convolved(
      out,
      at::conv2d(convolution_operand(input, math_type), convolution_operand(weight, math_type),
                 if_defined(widened(bias)), stride, padding, dilation, input.size(1)),
      math_type);
});

KERNEL(ConvTbc, [](In input, In weight, In bias, int64_t padding, Out out, int8_t math_type) {
  store_convolved(out,
                  at::conv_tbc(convolution_operand(input, math_type),
                               convolution_operand(weight, math_type), widened(bias), padding),
                  math_type);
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
