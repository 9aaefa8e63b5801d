// Keeps autograd's device threads out of Python's shutdown.
//
// A device's thread may be the last owner of a backward pass, and so frees its Python objects after
// backward() has returned. If it asks for the GIL once Python is shutting down, Python ends the
// thread inside a destructor, which aborts the process.
#pragma once

#include "csrc/core/system.h"

namespace npu {

// Notes that the device has run a backward pass, if the caller is one of autograd's threads.
void note_autograd_thread(DeviceIndex index);

// Waits until those threads have let go of their earlier work. The caller must not hold the GIL.
void drain_autograd_threads();

}  // namespace npu
