// Reads the cumulative group sizes that the grouped quantization entries take.
#pragma once

#include "emulator/numerics/operands.h"

namespace emu {

// Returns the row at which each group ends. The card does not check these, and computes garbage
// from bad ones.
inline std::vector<int64_t> group_ends(Operands& o, ParameterName name, int64_t rows) {
  std::vector<int64_t> ends = o.integers(name);
  TORCH_CHECK(!ends.empty() && ends[0] >= 0 && std::ranges::is_sorted(ends) && ends.back() == rows,
              name, " is ", IntArrayRef(ends),
              ", but must never fall, and must end at the number of rows, ", rows);
  return ends;
}

}  // namespace emu
