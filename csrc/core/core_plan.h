// Parses CPU_AFFINITY_CONF, and decides which CPU cores each device gets.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace npu {

using Cores = std::vector<int>;

struct AffinityConfig {
  enum Mode : uint8_t { kOff, kCoarse, kFine };

  // Throws if the text is invalid.
  static AffinityConfig parse(const std::string& text);

  Mode mode = kOff;
  bool force = false;
  bool near_card = false;  // npu_affine
  std::map<int, Cores> chosen;
};

struct Placement {
  int card;  // the index among all of the machine's cards
  int cards;
};

// Returns an equal share of the allowed cores, on as few NUMA nodes as possible. `sys` is the path
// of sysfs.
Cores share_of_cores(const Cores& allowed, Placement placement, const std::filesystem::path& sys);

// Returns a share of the allowed cores on the card's own NUMA node, or none if that node is
// unknown.
Cores share_near_card(const Cores& allowed, Placement placement, const std::filesystem::path& sys);

}  // namespace npu
