// TORCH_NPU_TRACK_LAUNCHES: finds the line of the program that queued a task which failed later.
// CANN numbers a stream's tasks, and reports the number of the one that failed.
#pragma once

#include <string>

#include "csrc/stream/stream.h"

namespace npu {

void track_launches();

// Sets the source location to which this thread's next launches are attributed.
void set_launch_site(std::string site);

// Called after a launch. The name must never be freed.
void record_launch(Stream stream, const char* name);

// Called by CANN's exception callback.
void record_fault_site(const aclrtExceptionInfo* info);

}  // namespace npu
