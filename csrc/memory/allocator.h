// The caching allocator of device memory, as PyTorch sees it.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>

#include "csrc/stream/stream.h"

namespace npu {

struct Block;

// Allocates on the current device, for its current stream.
c10::DeviceAllocator& allocator();

c10::DataPtr allocate(size_t bytes, Stream stream);

// Returns null for memory that this allocator does not own.
Block* block_of(const c10::DataPtr& data);

// Undoes record_stream.
void erase_stream(const c10::DataPtr& data, Stream stream);

// Keeps the contents, as far as they fit.
void resize_storage(const c10::Storage& storage, size_t bytes);

// Allocates host memory that is mapped at a device address.
c10::DataPtr allocate_swapped(size_t bytes, Device& device);

}  // namespace npu
