// What the operators that communicate have in common.
#pragma once

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

// comm_mode picks the engine that moves the bytes, which cannot change the result.
inline void accept_engine(Arguments& a) { a.choice("comm_mode", {"ai_cpu", "aiv", "ccu"}); }

}  // namespace npu
