// An optional entry point of the emulator, with which `torch-npu check --sizes-only` continues
// after a device has run out of memory.
#pragma once

#include <cstddef>

namespace npu::cann {

// Lets the device allocate more than the capacity that it reports, and returns the new limit in
// bytes. Returns 0 on a card, and on the emulator unless its kernels are off.
size_t overcommit(int device);

}  // namespace npu::cann
