// The functions that a custom operator library calls in place of CANN's operator framework.
#pragma once

#include "emulator/opapi/operator.h"

#pragma GCC visibility push(default)
extern "C" {

aclnnStatus npuEmuPlan(const emu::Operator* op, const emu::Word* arguments,
                       uint64_t* workspace_size, aclOpExecutor** executor);
aclnnStatus npuEmuLaunch(const emu::Operator* op, void* workspace, uint64_t workspace_size,
                         aclOpExecutor* executor, aclrtStream stream);
}
#pragma GCC visibility pop
