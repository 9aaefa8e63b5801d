// What operators that scatter or gather along a dimension do with their index.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// An operator whose result or input is empty runs no kernel that could find the bad index.
inline void check_can_be_indexed(In self, int64_t dim, In index) {
  TORCH_CHECK_INDEX(self.dim() == 0 || self.size(dim) > 0 || index.numel() == 0,
                    "index out of range: dimension ", dim, " has size 0");
}

// For an index that is expanded along its last dimension, CANN's scatter entries move whole rows.
// They then write into their input, and assign where they should multiply.
inline Tensor unexpanded(In index) {
  if (index.dim() < 2 || index.stride(-1) != 0) return index;
  return empty_on(index, index.sizes()).copy_(index);
}

}  // namespace npu
