#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

// Tensor::copy_, where at least one side is on an NPU.
void copy_anywhere(Out destination, In source, bool non_blocking);

// Both are on the same device, and the source broadcasts to the destination.
void copy_on_device(Out destination, In source);

}  // namespace npu
