// Scaling that keeps squares and sums from overflowing or vanishing.
#pragma once

#include <limits>

#include "csrc/launch/alias.h"

namespace npu {

// A power of two near the largest magnitude along `dims`, which are kept. Dividing by it rounds
// nothing. It is finite and positive for any values, which are in single or double precision.
inline Tensor scale_of(In values, IntArrayRef dims) {
  const Tensor largest = values.abs().amax(dims, /*keepdim=*/true);
  const bool single = largest.scalar_type() == at::kFloat;
  const int fraction_bits =
      (single ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits) - 1;
  const double least =
      single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const Tensor exponent_bits = as_integers(largest) & -(int64_t{1} << fraction_bits);
  return exponent_bits.view(largest.scalar_type()).abs().clamp_(least, 1 / least);
}

}  // namespace npu
