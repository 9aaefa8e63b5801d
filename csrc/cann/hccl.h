// HCCL's functions. The library is loaded when a process group first needs it.
#pragma once

#include "abi/hccl_types.h"
#include "csrc/cann/loader.h"

namespace npu::cann {

#define ACL_FUNCTION(library, need, result, name, ...) extern Function<result(__VA_ARGS__)> name;
#include "abi/hccl_functions.inc"
#undef ACL_FUNCTION

void load_hccl();

}  // namespace npu::cann
