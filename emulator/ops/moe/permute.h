// Helpers that the MoE permutation and routing kernels share.
#pragma once

#include <vector>

#include "emulator/opapi/kernel.h"

namespace emu {

using Indices = std::vector<int64_t>;
inline constexpr int64_t kNoRow = -1;

// Returns the stable argsort of the keys.
Indices stable_argsort(const Indices& keys);

// Sets row i of `result` to row sources[i] of the tensor, or to zeros for kNoRow. Any dtype is
// accepted.
void gather_rows(In result, In tensor, const Indices& sources);

}  // namespace emu
