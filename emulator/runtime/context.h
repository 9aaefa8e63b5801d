// The process's devices, and which of them each thread has selected.
#pragma once

#include <cstdint>

#include "emulator/runtime/device.h"

namespace emu {

// Throws unless the process sees a device with this index.
void check_device_index(int64_t index);

// Null if no thread has selected the device yet.
Device* existing_device(size_t index);

// Throws if no thread has.
Device& opened_device(int64_t index);

// The device of this thread's context. Throws if there is none.
Device& current_device();

// The device whose address range holds the address, or null for a host address.
Device* device_owning(const void* address);

}  // namespace emu
