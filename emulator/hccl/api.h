// Declares the implementations of HCCL's exported functions. See emulator/runtime/call.h.
#pragma once

#include "abi/hccl_types.h"
#include "emulator/runtime/call.h"
#include "emulator/runtime/trace.h"

namespace emu::api {
#define ACL_FUNCTION(library, need, result, name, ...) Result<result> name(__VA_ARGS__);
#include "abi/hccl_functions.inc"
#undef ACL_FUNCTION
}  // namespace emu::api

inline emu::TraceValue trace_value(const HcclConfigValue& config) { return int64_t{config.value}; }
