#pragma once

#include "emulator/hccl/network.h"

namespace emu::hccl {

// What the emulator needs of a rank table, which is JSON of version 1.0 or 1.2.
struct RankTable {
  static RankTable read(const std::string& path);

  uint32_t size;
  bool spans_hosts;
  Address root;  // where rank 0 listens
};

}  // namespace emu::hccl
