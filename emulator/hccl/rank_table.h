// The rank table: a JSON file that lists a job's hosts and devices.
#pragma once

#include "emulator/hccl/network.h"

namespace emu::hccl {

// The parts that the emulator needs from a table of version 1.0 or 1.2.
struct RankTable {
  static RankTable read(const std::string& path);

  uint32_t size;
  bool spans_hosts;
  Address root;  // Where rank 0 listens.
};

}  // namespace emu::hccl
