// Host memory that streams may read and write, cached by PyTorch's host allocator.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include "csrc/compat/pool_id.h"

namespace npu {

at::HostAllocator& pinned_allocator();

// Whether the address lies anywhere in a block of that allocator.
bool is_pinned(const void* address);

// Keeps the block that holds the address from reuse until the stream's work so far is done.
void hold_pinned(const void* address, c10::Stream stream);

// What captured streams allocate between the first two calls is not reused until the third.
void begin_pinned_pool(c10::MempoolId_t pool, std::function<bool(c10::Stream)> is_captured);
void end_pinned_pool(c10::MempoolId_t pool);
void release_pinned_pool(c10::MempoolId_t pool);

}  // namespace npu
