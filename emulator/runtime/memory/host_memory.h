// Pinned host memory, which is the only host memory that a stream may access after a call has
// returned.
#pragma once

#include <cstddef>

namespace emu {

// Whether the range lies within one block from aclrtMallocHost, one registered range, or
// host memory that was mapped with aclrtMapMem.
bool is_pinned(const void* address, size_t bytes);

}  // namespace emu
