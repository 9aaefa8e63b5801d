// The raw allocations behind pinned memory: from CANN, a reserved segment or an expandable one.
#pragma once

#include <cstddef>

namespace npu::host_source {

// Throws c10::OutOfMemoryError. A context must be bound.
void* allocate(size_t bytes);
void free(void* start);
// Releases the pages of the expandable segment that hold no block.
void trim();

// The start of the block that holds the address, or null.
void* start_of(const void* address);

}  // namespace npu::host_source
