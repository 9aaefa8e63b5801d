// Stops a device after a failure elsewhere in the job, and restarts it.
#pragma once

#include "csrc/stream/device.h"

namespace npu {

// From now on the device's waits throw, so that no output of aborted work is read.
void mark_stopped(const Device& device);
void throw_if_stopped(const Device& device);

void abort_tasks(Device& device);
void restart(Device& device);

// Waits for the device, and drops the failures of its work.
void clear_faults(Device& device);

}  // namespace npu
