// Limits on the number of AI cores that the operators of a device or a stream may use.
#pragma once

#include <utility>

#include "csrc/stream/stream.h"

namespace npu {

// Cube cores and vector cores. A negative number leaves that limit as it is.
using CoreCounts = std::pair<int64_t, int64_t>;

void set_core_limits(Device& device, CoreCounts counts);
CoreCounts core_limits(Device& device);

void set_core_limits(Stream stream, CoreCounts counts);
CoreCounts core_limits(Stream stream);
void reset_core_limits(Stream stream);

// Call this before either phase of an operator, since CANN keeps the limits in use per thread.
void use_core_limits_of(aclrtStream stream);

}  // namespace npu
