// Pinned host memory: the only kind that a stream may touch after a call has returned.
#pragma once

#include <cstddef>

namespace emu {

// Whether the range lies within one block from aclrtMallocHost, one registered range, or
// host memory that was mapped with aclrtMapMem.
bool is_pinned(const void* address, size_t bytes);

}  // namespace emu
