// Batch norm in training, for images. A channel is read, reduced and written while it is in the
// cache, with no temporary. ATen's kernel is several times slower, but takes any layout.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Whether these tensors have the input's shape, and planes that are dense and large enough.
bool lie_in_planes(In input, std::initializer_list<Tensor> others);

// The weight, the bias and the statistics are dense float32, one for each channel.

// Returns the mean and the biased variance.
std::pair<Tensor, Tensor> normalize_planes(In input, In weight, In bias, double eps, In out);

// Returns the gradients of the weight and the bias.
std::pair<Tensor, Tensor> differentiate_planes(In grad, In input, In weight, In mean, In invstd,
                                               In grad_input);

}  // namespace emu
