// Converts ProcessGroupHCCL.Options.hccl_config to HCCL's struct.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "abi/hccl_types.h"

namespace npu::hccl {

// The C++ type of the Python dict.
using Config = std::map<std::string, std::variant<int64_t, uint64_t, std::string>>;

// Throws for an unknown key, a bad value, or a key that the installed HCCL does not know.
HcclCommConfig to_hccl(const Config& config);

}  // namespace npu::hccl
