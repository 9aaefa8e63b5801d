#pragma once

#include <c10/macros/Export.h>

#include <cstdint>
#include <map>
#include <string>

namespace npu {

// How often each operator has run on the CPU.
C10_EXPORT std::map<std::string, int64_t> fallback_counts();

}  // namespace npu
