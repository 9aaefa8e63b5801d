#pragma once

#include <ATen/TensorSubclassLikeUtils.h>

#include "csrc/launch/tensors.h"

namespace npu {

// A few composite operators have a faster form of our own. It may be used only for dense tensors
// that no subclass, mode, transform or forward derivative is watching.
inline bool is_plain(In tensor) {
  return is_npu(tensor) && !at::isTensorSubclassLike(tensor) && !tensor.is_nested() &&
         !tensor._fw_grad(0).defined();
}

}  // namespace npu
