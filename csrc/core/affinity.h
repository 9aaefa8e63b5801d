// Binds threads to CPU cores. These functions do nothing unless CPU_AFFINITY_CONF enables binding.
//
// In coarse mode all threads share the CPU cores that are assigned to the device. In fine mode the
// thread that selects the device gets the first core, the task queue gets the second, and all other
// threads share the rest.
#pragma once

#include "csrc/core/core_plan.h"
#include "csrc/core/system.h"

namespace npu {

const AffinityConfig& affinity_config();

void bind_process_to_cores(DeviceIndex device);
void bind_queue_thread_to_cores();

// An empty list selects the cores that the other threads share.
void bind_thread_to_cores(const Cores& cores);
void bind_thread_to_main_cores();

}  // namespace npu
