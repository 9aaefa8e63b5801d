// What the kernels that send tokens to their experts share.
#pragma once

#include <vector>

#include "emulator/opapi/kernel.h"

namespace emu {

using Indices = std::vector<int64_t>;
inline constexpr int64_t kNoRow = -1;

// The positions of the keys from the least to the greatest. Equal keys keep their order.
Indices sorting_order(const Indices& keys);

// Row i of the result is row sources[i] of the tensor, or zeros for kNoRow. Any dtype will do.
void gather_rows(In result, In tensor, const Indices& sources);

}  // namespace emu
