// The flag that a saturating chip sets in place of an inf or a NaN. See Chip::saturates.
#pragma once

#include "csrc/stream/stream.h"

namespace npu {

// Waits for the stream.
bool has_overflowed(Stream stream);
void clear_overflow(Stream stream);

}  // namespace npu
