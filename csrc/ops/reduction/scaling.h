// Scaling that keeps squares and sums from overflowing or underflowing.
#pragma once

#include <limits>

#include "csrc/launch/alias.h"

namespace npu {

// Returns a power of two near the largest magnitude along `dims`, with keepdim. Dividing by it is
// exact. It is finite and positive for any values, which must be in single or double precision.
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
