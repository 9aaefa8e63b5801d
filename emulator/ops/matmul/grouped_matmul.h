// What the grouped matmuls share with their checks and with the feed-forward network.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// The groupType that splits the operands along K.
inline constexpr int64_t kAlongK = 2;

inline Tensor fast_gelu_of(In values) { return values * (values * 1.702).sigmoid_(); }

}  // namespace emu
