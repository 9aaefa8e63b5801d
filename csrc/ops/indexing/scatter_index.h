// Index handling shared by the operators that gather or scatter along a dimension.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// No kernel runs if the input or the output is empty, so this bad index must be caught on the host.
inline void check_can_be_indexed(In self, int64_t dim, In index) {
  TORCH_CHECK_INDEX(self.dim() == 0 || self.size(dim) > 0 || index.numel() == 0,
                    "index out of range: dimension ", dim, " has size 0");
}

// Materializes an index that is expanded along its last dimension. Given such an index, CANN's
// scatter entries take a path that moves whole rows. That path writes into the input, and from
// CANN 9.2 assigns where it should multiply.
inline Tensor unexpanded(In index) {
  if (index.dim() < 2 || index.stride(-1) != 0) return index;
  return empty_on(index, index.sizes()).copy_(index);
}

}  // namespace npu
