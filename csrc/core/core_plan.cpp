// Divides CPU cores among cards, using the NUMA and PCI topology in sysfs.
#include "csrc/core/core_plan.h"

#include <c10/util/Exception.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "csrc/cann/environment.h"

namespace npu {
namespace {

namespace fs = std::filesystem;
using environment::parse_integer;
using environment::split;

// Parses "4-7" or "4". Returns no cores for any other text.
Cores range_of(const std::string& text) {
  const auto ends = split(text, '-');
  const int64_t first = parse_integer(ends.front()).value_or(-1);
  const int64_t last = parse_integer(ends.back()).value_or(-1);
  Cores cores;
  if (ends.size() > 2 || first < 0 || last >= CPU_SETSIZE) return cores;
  for (int64_t core = first; core <= last; ++core) cores.push_back(static_cast<int>(core));
  return cores;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

Cores allowed_in(const fs::path& list_file, const Cores& allowed) {
  Cores cores;
  for (const std::string& range : split(first_line(list_file), ',')) {
    std::ranges::copy_if(range_of(range), std::back_inserter(cores),
                         [&](int core) { return std::ranges::count(allowed, core) > 0; });
  }
  return cores;
}

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), fs::directory_iterator()};
}

// If there are fewer cores than cards, several cards share a core.
Cores share(const Cores& cores, Placement placement) {
  if (cores.empty()) return cores;
  const auto boundary = [&](int card) { return std::ssize(cores) * card / placement.cards; };
  const auto first = boundary(placement.card);
  return {cores.begin() + first, cores.begin() + std::max(boundary(placement.card + 1), first + 1)};
}

}  // namespace

AffinityConfig AffinityConfig::parse(const std::string& text) {
  AffinityConfig config;
  for (const std::string& item : split(text, ',')) {
    if (item.empty()) continue;
    const auto parts = split(item, ':');
    const std::string key = parts.size() == 1 ? "mode" : parts.front();
    const int64_t value = parse_integer(parts.back()).value_or(-1);
    const int64_t device = key.starts_with("npu") ? parse_integer(key.substr(3)).value_or(-1) : -1;
    bool valid = parts.size() <= 2;
    if (key == "mode") {
      valid &= value >= kOff && value <= kFine;
      config.mode = static_cast<Mode>(value);
    } else if (key == "force" || key == "npu_affine") {
      valid &= value == 0 || value == 1;
      (key == "force" ? config.force : config.near_card) = value == 1;
    } else {
      const Cores range = range_of(parts.back());
      valid &= device >= 0 && !range.empty();
      Cores& cores = config.chosen[static_cast<int>(device)];
      cores.insert(cores.end(), range.begin(), range.end());
    }
    TORCH_CHECK(valid, "CPU_AFFINITY_CONF=", text, " is not valid at '", item, "'. Set it to 0, 1 ",
                "or 2, and add any of npu0:4-7, npu_affine:1 and force:1 after commas.");
  }
  return config;
}

Cores share_of_cores(const Cores& allowed, Placement placement, const fs::path& sys) {
  std::set<Cores> nodes;
  for (const fs::path& node : entries_of(sys / "devices/system/node"))
    nodes.insert(allowed_in(node / "cpulist", allowed));
  Cores by_node;
  for (const Cores& cores : nodes) by_node.insert(by_node.end(), cores.begin(), cores.end());
  return share(by_node.size() == allowed.size() ? by_node : allowed, placement);
}

// This assumes that cards are numbered in the order of their PCI addresses.
Cores share_near_card(const Cores& allowed, Placement placement, const fs::path& sys) {
  std::vector<Cores> near;
  for (const fs::path& device : entries_of(sys / "bus/pci/devices")) {
    const bool is_huawei_accelerator = first_line(device / "vendor") == "0x19e5" &&
                                       first_line(device / "class").starts_with("0x1200");
    if (is_huawei_accelerator) near.push_back(allowed_in(device / "local_cpulist", allowed));
  }
  if (std::ssize(near) != placement.cards) return {};
  const Cores& own = near[placement.card];
  return share(own, {static_cast<int>(std::count(near.begin(), near.begin() + placement.card, own)),
                     static_cast<int>(std::ranges::count(near, own))});
}

}  // namespace npu
