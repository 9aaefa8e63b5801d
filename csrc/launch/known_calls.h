// What CANN answered to earlier calls. Two calls count as the same if they differ only in where
// their tensors lie.
#pragma once

#include "csrc/launch/request.h"

namespace npu::detail {

// Each refusal writes an error to CANN's log, and reading its reason queries the device. So a call
// that was refused for its arguments is not made again.
MaybeRefusal earlier_refusal(const Request& request);
void remember_refusal(const Request& request, const std::string& reason);

// Whether the call is of an entry that may refuse it only in its second phase, and has not yet got
// through that phase. See Note [Late refusals] in launch.cpp.
bool may_be_refused_late(const Request& request);
void remember_success(const Request& request);

}  // namespace npu::detail
