// The two layouts in which CANN's matmuls read a matrix. CANN tells them apart by their exact
// strides, even those of dimensions of size 1, which PyTorch treats as arbitrary.
#pragma once

#include <c10/util/strides.h>

#include "csrc/launch/launch.h"

namespace npu {

// Returns the tensor with the strides of a new contiguous one. It is copied only if necessary.
inline Tensor row_major(In tensor) {
  if (tensor.strides() == IntArrayRef(c10::contiguous_strides(tensor.sizes()))) return tensor;
  return tensor.contiguous().view({tensor.numel()}).view(tensor.sizes());
}

// Like row_major(), with the last two dimensions in the opposite order in memory.
inline Tensor column_major(In tensor) { return row_major(tensor.mT()).mT(); }

}  // namespace npu
