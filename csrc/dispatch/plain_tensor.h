// Decides when our fast path for a composite operator may replace ATen's composite.
#pragma once

#include <ATen/TensorSubclassLikeUtils.h>

#include "csrc/launch/tensors.h"

namespace npu {

// True for a dense NPU tensor that no subclass, dispatch mode, functorch transform or forward-mode
// gradient needs to intercept.
inline bool is_plain(In tensor) {
  return is_npu(tensor) && !at::isTensorSubclassLike(tensor) && !tensor.is_nested() &&
         !tensor._fw_grad(0).defined();
}

}  // namespace npu
