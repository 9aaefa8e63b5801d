// Converts traced values to JSON. This header is slow to compile, so few sources include it.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "emulator/runtime/error.h"
#include "emulator/runtime/trace.h"

namespace emu {

// Addresses become strings, and so do the infinities and NaN, which JSON lacks.
inline Json as_json(const TraceValue& traced) {
  const auto convert = []<class T>(const T& value) -> Json {
    if constexpr (std::is_same_v<T, const Json*>) {
      return *value;
    } else if constexpr (std::is_same_v<T, const void*>) {
      return value != nullptr ? Json(text(value)) : Json();
    } else if constexpr (std::is_same_v<T, double>) {
      return std::isfinite(value) ? Json(value) : Json(text(value));
    } else if constexpr (requires { value.subspan(0); }) {
      Json items = Json::array();
      for (const auto& item : value) items.push_back(as_json(trace_value(item)));
      return items;
    } else {
      return value;
    }
  };
  return std::visit(convert, traced);
}

// Returns one line of ASCII. A caller's string may not be UTF-8, so invalid bytes are replaced.
inline std::string serialize(const Json& json) {
  return json.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace emu
