// The value of an environment variable, as the adapter and the emulator both read it.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

namespace npu {

// Also trims a byte-order mark and a no-break space, which come from Windows files and web pages.
inline std::string trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\xef\xbb\xbf", "\xc2\xa0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return std::string(text);
}

// An unset variable and an empty one mean the same.
inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? trimmed(value) : "";
}

}  // namespace npu
