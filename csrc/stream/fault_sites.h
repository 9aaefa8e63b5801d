// TORCH_NPU_TRACK_LAUNCHES: which line of the program queued a task that failed later. CANN
// numbers a stream's tasks, and tells the number of the one that failed.
#pragma once

#include <string>

#include "csrc/stream/stream.h"

namespace npu {

void track_launches();

// Where this thread's launches come from, until it says otherwise.
void set_launch_site(std::string site);

// After a launch. The name must last.
void note_launch(Stream stream, const char* name);

// From CANN's exception callback.
void note_fault_site(const aclrtExceptionInfo* info);

}  // namespace npu
