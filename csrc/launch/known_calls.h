// A cache of which calls CANN has refused or accepted. Two calls count as the same if they differ
// only in the addresses of their tensors.
#pragma once

#include "csrc/launch/request.h"

namespace npu::detail {

// Each refusal writes an error to CANN's log, and reading its reason queries the device. So a call
// that was refused is not made again.
MaybeRefusal earlier_refusal(const Request& request);
void remember_refusal(const Request& request, const std::string& reason);

// Whether the call's entry may refuse it as late as the second phase, and the same call has not yet
// passed that phase. See Note [Late refusals] in launch.cpp.
bool may_be_refused_late(const Request& request);
void remember_success(const Request& request);

}  // namespace npu::detail
