// How much memory the host can still give this process.
#pragma once

#include <cstdint>

namespace emu {

struct HostRoom {
  int64_t bytes;  // less a reserve for the rest of the process, so it may be negative
  int64_t limit;
  bool is_cgroup_limit;
};

// The tightest of the machine's memory, with its swap, and the limits of the process's cgroups.
HostRoom host_room();

}  // namespace emu
