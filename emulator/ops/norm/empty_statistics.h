// What the normalizations give for an empty input.
#pragma once

#include <cmath>

#include "emulator/opapi/kernel.h"

namespace emu {

// Stores a mean of 0 and a spread of NaN, in those outputs that were given.
inline void store_empty_statistics(In mean, In spread) {
  if (mean.defined()) mean.zero_();
  if (spread.defined()) spread.fill_(NAN);
}

}  // namespace emu
