#pragma once

#include "abi/aclnn_entry.h"

namespace emu {

// Traces a first phase, with the contents of its handles.
void trace_plan(const aclnn::Declaration& declared, const aclnn::Word* arguments,
                uint64_t* workspace_size, aclOpExecutor** executor, aclnnStatus status);

}  // namespace emu
