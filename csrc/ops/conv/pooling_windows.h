// Pooling composed from gathers, for calls that CANN refuses or has no entry for.
#pragma once

#include <vector>

#include "csrc/launch/tensors.h"

namespace npu {

// The windows along one axis. The tensors are columns, with a row for each window.
struct Windows {
  static Windows sliding(In self, int64_t size, int64_t count, int64_t length, int64_t stride,
                         int64_t padding, int64_t dilation = 1);
  static Windows adaptive(In self, int64_t size, int64_t count);

  // Returns a row of input positions for each window. A short window repeats its last position.
  Tensor positions() const;

  Tensor first, last;  // within the input
  int64_t longest;
  int64_t step = 1;
  Tensor padded_length;  // what an average that counts the padding divides by
};

// The windows of each pooled dimension. These are the tensor's last dimensions.
using Axes = std::vector<Windows>;

void composed_max_pool(In self, const Axes& axes, Out out, Out indices);
// `indices` are flat indices into the last `axes` dimensions.
void composed_max_pool_backward(In grad, In indices, int64_t axes, Out out);

struct ComposedAvgPool {
  Tensor forward(In self) const;
  Tensor backward(In grad, IntArrayRef sizes) const;

  Axes axes;
  bool count_padding = false;
  std::optional<int64_t> divisor;
};

}  // namespace npu
