// Parses and validates environment variables, and logs each one that is read.
#include "csrc/cann/environment.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "abi/variable.h"
#include "csrc/cann/log.h"

namespace npu::environment {

std::string text(const char* name) {
  std::string value = variable(name);
  log::write(log::kEnv, value.empty() ? log::kDebug : log::kInfo, name, "=", value);
  return value;
}

std::optional<int> choice(const char* name, std::initializer_list<std::string_view> choices) {
  std::string value = text(name);
  if (value.empty()) return std::nullopt;
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto* found = std::ranges::find(choices, value);
  TORCH_CHECK(found != choices.end(), name, "=", text(name), " is not valid. Set it to one of ",
              c10::Join(", ", choices), ", or unset it.");
  return static_cast<int>(found - choices.begin());
}

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> number(const char* name, int64_t least, int64_t most, const char* meaning) {
  if (text(name).empty()) return std::nullopt;
  const auto value = parse_integer(text(name));
  TORCH_CHECK(value && *value >= least && *value <= most, name, "=", text(name),
              " is not valid. Set it to ", meaning, " from ", least, " to ", most,
              ", or unset it.");
  return value;
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items(1);
  for (const unsigned char letter : list) {
    if (letter == static_cast<unsigned char>(separator)) {
      items.emplace_back();
    } else if (std::isspace(letter) == 0) {
      items.back() += static_cast<char>(std::tolower(letter));
    }
  }
  return items;
}

bool flag(const char* name) { return choice(name, {"0", "1"}) == 1; }

}  // namespace npu::environment
