// Tracing of aclnn's first phase.
#pragma once

#include "abi/aclnn_entry.h"

namespace emu {

// Writes a first phase to the trace, with the contents of its handles.
void trace_plan(const aclnn::Declaration& declared, const aclnn::Word* arguments,
                uint64_t* workspace_size, aclOpExecutor** executor, aclnnStatus status);

}  // namespace emu
