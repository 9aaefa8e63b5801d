// The schema of the all-to-all that decomposed operators call. The process group implements it.
#pragma once

#include "csrc/dispatch/custom/schema.h"

namespace npu {

inline constexpr Schema kAllToAll(R"(
    _all_to_all(Tensor rows, str hcom, int[] sent, int[] received) -> Tensor)");

}  // namespace npu
