// How much memory the host can still give this process.
#pragma once

#include <cstdint>

namespace emu {

struct AvailableMemory {
  int64_t bytes;  // Excludes a reserve for the rest of the process, so it may be negative.
  int64_t limit;
  bool is_cgroup_limit;
};

// Applies whichever is tightest: the machine's memory plus swap, or a limit of the process's
// cgroups.
AvailableMemory available_host_memory();

}  // namespace emu
