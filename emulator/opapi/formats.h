// The format of a kernel's operand, for the entries that read it.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// If the operand has the format NHWC or NDHWC, returns a view with its channels in dimension 1.
// Otherwise returns the operand.
Tensor channels_first(In operand);

}  // namespace emu
