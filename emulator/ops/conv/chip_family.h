// Which chip is emulated, for the kernels whose results depend on it.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

inline bool is_950() { return operator_settings().chip.family == Family::k950; }
inline bool is_310p() { return operator_settings().chip.family == Family::k310P; }

}  // namespace emu
