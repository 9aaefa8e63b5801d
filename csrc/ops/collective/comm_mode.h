// The argument comm_mode, which the operators with a fused collective share.
#pragma once

#include "csrc/dispatch/custom/operator_call.h"

namespace npu {

// comm_mode selects the engine that transfers the data, which cannot change the outputs.
inline void accept_comm_mode(NamedArgument comm_mode) {
  comm_mode.choice({"ai_cpu", "aiv", "ccu"});
}

}  // namespace npu
