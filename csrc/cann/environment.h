// Reads settings from environment variables. Letter case and surrounding spaces do not matter, and
// an empty variable counts as unset.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npu::environment {

std::string text(const char* name);

// Returns the index of the value among the choices, which must be in lower case. Throws for any
// other value.
std::optional<int> choice(const char* name, std::initializer_list<std::string_view> choices);

// Returns nullopt unless the whole text is an integer.
std::optional<int64_t> parse_integer(std::string_view text);
// Throws for a value outside the range. `meaning` goes into the message, as in "a number of
// seconds".
std::optional<int64_t> number(const char* name, int64_t least, int64_t most, const char* meaning);

// Splits a list into its items, in lower case and without spaces.
std::vector<std::string> split(std::string_view list, char separator);

// Reads a variable that must be 0 or 1. It is off by default.
bool flag(const char* name);

}  // namespace npu::environment
