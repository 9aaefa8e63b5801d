// The CANN release that the emulator reports, which NPU_EMU_CANN chooses. These functions are
// inline because each library calls them while it loads, before the other settings may be read.
#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "abi/variable.h"

namespace emu {

// The major and minor number of a CANN version.
using Release = std::pair<int, int>;

// Returns the version in CANN's own spelling, such as "8.3.RC1".
inline std::string reported_version() {
  std::string version = npu::variable("NPU_EMU_CANN");
  if (version.empty()) return "9.1.0";
  std::ranges::transform(version, version.begin(), [](unsigned char c) { return std::tolower(c); });
  if (const size_t candidate = version.find(".rc"); candidate != std::string::npos)
    version.replace(candidate, 3, ".RC");
  return version;
}

// Returns nothing if the version is malformed.
inline std::optional<Release> reported_release() {
  std::istringstream parts(reported_version());
  Release release;
  char first_dot = 0;
  char second_dot = 0;
  std::string rest;
  parts >> release.first >> first_dot >> release.second >> second_dot >> rest;
  const bool valid =
      parts && parts.eof() && first_dot == '.' && second_dot == '.' && rest.size() < 32;
  return valid ? std::optional(release) : std::nullopt;
}

}  // namespace emu
