// Pinned host memory, which streams can read and write, cached by PyTorch's host allocator.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include "csrc/compat/pool_id.h"

namespace npu {

at::HostAllocator& pinned_allocator();

// Whether the address lies anywhere in a block of that allocator.
bool is_pinned(const void* address);

// Prevents the reuse of the block that holds the address until the stream's queued work is done.
void record_pinned_use(const void* address, c10::Stream stream);

// Blocks that capturing streams allocate between the first two calls are not reused until the
// third.
void begin_pinned_pool(c10::MempoolId_t pool, std::function<bool(c10::Stream)> is_captured);
void end_pinned_pool(c10::MempoolId_t pool);
void release_pinned_pool(c10::MempoolId_t pool);

}  // namespace npu
