// CPU_AFFINITY_CONF, and which of the host's cores it gives to a device.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace npu {

using Cores = std::vector<int>;

struct AffinityConfig {
  enum Mode : uint8_t { kOff, kCoarse, kFine };

  // Throws for bad text.
  static AffinityConfig parse(const std::string& text);

  Mode mode = kOff;
  bool force = false;
  bool near_card = false;  // npu_affine
  std::map<int, Cores> chosen;
};

struct Placement {
  int card;  // among all of the machine's
  int cards;
};

// An equal share of the allowed cores, which spans as few NUMA nodes as it can. `sys` is /sys.
Cores share_of_cores(const Cores& allowed, Placement placement, const std::filesystem::path& sys);

// A share of those that are on the card's own node. Empty if the system does not tell.
Cores share_near_card(const Cores& allowed, Placement placement, const std::filesystem::path& sys);

}  // namespace npu
