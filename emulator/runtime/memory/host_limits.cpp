// Reads the host's available memory from /proc and from the process's cgroups.
#include "emulator/runtime/memory/host_limits.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "emulator/runtime/settings.h"

namespace emu {
namespace {

namespace fs = std::filesystem;

// The names of the files and counters, which differ between cgroup v1 and v2.
struct CgroupNames {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* active_cache;
  const char* inactive_cache;
};
constexpr CgroupNames kVersion1{"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                "memory.usage_in_bytes", "total_active_file",
                                "total_inactive_file"};
constexpr CgroupNames kVersion2{"/sys/fs/cgroup", "memory.max", "memory.current", "active_file",
                                "inactive_file"};

struct Cgroup {
  fs::path folder;
  const CgroupNames& names;
};

std::optional<int64_t> number_in(const fs::path& file) {
  int64_t number = 0;
  return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

// Sums the named counters in a file that has a name and a number on each line.
int64_t sum_in(const fs::path& file, std::initializer_list<std::string_view> names) {
  std::ifstream lines(file);
  int64_t sum = 0;
  int64_t number = 0;
  for (std::string name, unit; lines >> name >> number; std::getline(lines, unit))
    sum += std::ranges::count(names, name) * number;
  return sum;
}

// Returns those of the process's cgroup and its ancestors whose limit is below `installed`. A
// container sees only its own cgroup, at the mount point.
std::vector<Cgroup> cgroups_limited_below(int64_t installed) {
  std::vector<Cgroup> found;
  std::ifstream lines("/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find("memory") > line.find(":/")) continue;
    const CgroupNames& names = is_version_2 ? kVersion2 : kVersion1;
    for (fs::path path = line.substr(line.find(":/") + 2);; path = path.parent_path()) {
      const fs::path folder = names.mount / path;
      if (number_in(folder / names.limit).value_or(installed) < installed)
        found.push_back({folder, names});
      if (!path.has_relative_path()) break;
    }
  }
  return found;
}

int64_t reserve_of(int64_t limit) { return std::clamp<int64_t>(limit / 32, 128 * kMiB, kGiB); }

}  // namespace

AvailableMemory available_host_memory() {
  constexpr const char* kMachine = "/proc/meminfo";
  static const int64_t installed = 1024 * sum_in(kMachine, {"MemTotal:", "SwapTotal:"});
  static const auto& cgroups = *new std::vector(cgroups_limited_below(installed));
  if (installed == 0) return {INT64_MAX, INT64_MAX, false};  // /proc is not mounted.

  const int64_t available = 1024 * sum_in(kMachine, {"MemAvailable:", "SwapFree:"});
  AvailableMemory result{available - reserve_of(installed), installed, false};
  for (const auto& [folder, names] : cgroups) {
    const int64_t limit = number_in(folder / names.limit).value_or(installed);
    const int64_t cache =
        sum_in(folder / "memory.stat", {names.active_cache, names.inactive_cache});
    const int64_t used = number_in(folder / names.usage).value_or(0) - cache;
    if (const int64_t left = limit - used - reserve_of(limit); left < result.bytes)
      result = {left, limit, true};
  }
  return result;
}

}  // namespace emu
