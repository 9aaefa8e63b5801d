// Binding threads to the host's cores. All of it does nothing unless CPU_AFFINITY_CONF asks.
//
// The coarse mode gives all threads the device's cores. The fine one gives the first of them to the
// thread that selects the device, the second to the task queue, and the rest to all others.
#pragma once

#include "csrc/core/core_plan.h"
#include "csrc/core/system.h"

namespace npu {

const AffinityConfig& affinity_config();

void bind_process_to_cores(DeviceIndex device);
void bind_queue_thread_to_cores();

// No cores means those of the other threads.
void bind_thread_to_cores(const Cores& cores);
void bind_thread_to_main_cores();

}  // namespace npu
