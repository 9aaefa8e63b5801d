// The process's devices, and which of them each thread has selected.
#pragma once

#include <cstdint>

#include "emulator/runtime/device.h"

namespace emu {

// Throws unless the process sees a device with this index.
void check_device_index(int64_t index);

// Returns null if no thread has selected the device yet.
Device* existing_device(size_t index);

// Like existing_device(), but throws if no thread has selected the device.
Device& opened_device(int64_t index);

// Returns the device of this thread's context, or throws if it has no context.
Device& current_device();

// Returns the device whose address range holds the address, or null for a host address.
Device* device_owning(const void* address);

}  // namespace emu
