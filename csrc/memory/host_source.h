// Where pinned memory comes from, as the allocator's settings say.
#pragma once

#include <cstddef>

namespace npu::host_source {

// Throws c10::OutOfMemoryError. A context must be bound.
void* allocate(size_t bytes);
void free(void* start);
// Gives back the pages of the expandable segment that hold no block.
void trim();

// The start of the block that holds the address, or null.
void* start_of(const void* address);

}  // namespace npu::host_source
