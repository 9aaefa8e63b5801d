// The dtype check that operators with an index tensor share.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

inline void check_index_dtype(const char* name, In index) {
  TORCH_CHECK(index.scalar_type() == at::kLong || index.scalar_type() == at::kInt, name,
              ": Expected dtype int32 or int64 for index, but got ", index.scalar_type());
}

}  // namespace npu
