// Reading settings. Spaces around a value and its letter case do not matter, and an empty value
// is the same as none.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npu::environment {

std::string text(const char* name);

// The position of the value among the choices, which are in lower case. Throws for another value.
std::optional<int> choice(const char* name, std::initializer_list<std::string_view> choices);

// Nothing unless all of the text is a whole number.
std::optional<int64_t> whole_number(std::string_view text);
// Throws for a value outside the range. `meaning` is as in "a number of seconds".
std::optional<int64_t> number(const char* name, int64_t least, int64_t most, const char* meaning);

// The items of a list, in lower case and without spaces. Separators within [] do not count.
std::vector<std::string> split(std::string_view list, char separator);

// 0 or 1, and off by default.
bool flag(const char* name);

}  // namespace npu::environment
