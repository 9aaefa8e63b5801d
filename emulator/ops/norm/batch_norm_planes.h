// Batch norm in training, for images. A channel is read, reduced and written while it is in the
// cache, with no temporary. ATen's kernel is several times slower, but takes any layout.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Whether the other tensors have the input's shape, and all are contiguous, with planes (one
// channel of one image) that are large enough.
bool suits_plane_kernels(In input, std::initializer_list<Tensor> others);

// The weight, the bias and the statistics are dense float32, one for each channel.

// Returns the mean and the biased variance. With `sums_squares`, the variance is the difference of
// two float32 values, the mean square and the squared mean.
std::pair<Tensor, Tensor> normalize_planes(In input, In weight, In bias, double eps,
                                           bool sums_squares, In out);

// Returns the gradients of the weight and the bias.
std::pair<Tensor, Tensor> normalize_planes_backward(In grad, In input, In weight, In mean,
                                                    In invstd, In grad_input);

}  // namespace emu
