// The overflow flag, which a saturating chip sets instead of producing inf or NaN. See
// Chip::saturates.
#pragma once

#include "csrc/stream/stream.h"

namespace npu {

// Waits for the stream.
bool has_overflowed(Stream stream);
void clear_overflow(Stream stream);

}  // namespace npu
