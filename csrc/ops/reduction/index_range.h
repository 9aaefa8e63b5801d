// Guards the operators whose CANN kernels return int32 indices.
#pragma once

#include "csrc/launch/launch.h"

namespace npu {

// Throws Refusal if positions along `dim` might not fit in int32, where CANN would let them wrap.
inline void require_int32_positions(In self, int64_t dim) {
  if (self.dim() > 0 && self.size(dim) > INT32_MAX)
    throw Refusal("CANN's indices along a dimension have only 32 bits");
}

}  // namespace npu
