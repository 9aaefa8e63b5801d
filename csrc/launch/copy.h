// Copies between tensors, with any devices, dtypes and layouts.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// Implements Tensor::copy_ when at least one side is on an NPU.
void copy_anywhere(Out destination, In source, bool non_blocking);

// Both tensors must be on the same device, and the source must broadcast to the destination.
void copy_on_device(Out destination, In source);

}  // namespace npu
