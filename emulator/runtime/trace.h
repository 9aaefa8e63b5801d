// NPU_EMU_TRACE: a line of JSON for each call. docs/emulator.md describes the format.
#pragma once

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <iomanip>
#include <span>
#include <sstream>
#include <string_view>
#include <type_traits>

#include "abi/acl_runtime_types.h"
#include "emulator/runtime/services.h"

namespace emu {

inline const bool is_tracing = [] {
  const char* path = std::getenv("NPU_EMU_TRACE");
  return path != nullptr && *path != '\0';
}();

// Keeps the cost of tracing, its stack frame too, out of the calls that are not traced.
[[gnu::cold, gnu::noinline]] void out_of_line(const auto& action) { action(); }

// Text that is JSON already.
struct Json {
  std::string text;
};

inline Json json(Json value) { return value; }

inline Json json(std::string_view value) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (const unsigned char letter : value) {
    if (letter < ' ' || letter > '~' || letter == '"' || letter == '\\') {
      out << "\\u" << std::setw(4) << int{letter};
    } else {
      out << letter;
    }
  }
  return {out.str() + '"'};
}

template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T>
Json json(T value) {
  std::ostringstream out;
  if constexpr (std::is_same_v<T, bool>) {
    out << std::boolalpha << value;
  } else if constexpr (std::is_floating_point_v<T>) {
    out << std::setprecision(17) << value;
    if (!std::isfinite(value)) return json(std::string_view(out.str()));
  } else {
    out << +value;
  }
  return {out.str()};
}

template <class T>
Json json(T* pointer) {
  if (pointer == nullptr) return {"null"};
  if constexpr (std::is_same_v<T, const char>) return json(std::string_view(pointer));
  std::ostringstream out;
  out << '"' << reinterpret_cast<const void*>(pointer) << '"';
  return {out.str()};
}

inline Json json(const aclrtIpcEventHandle& handle) {
  return json(std::string_view(handle.reserved, strnlen(handle.reserved, sizeof(handle.reserved))));
}

template <class T>
Json json(std::span<T> items) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + json(item).text;
  return {"[" + text + "]"};
}

class TraceLine {
 public:
  template <class Result>
  TraceLine(std::string_view function, Result result)
      : text_("\"call\":" + json(function).text + ",\"result\":" + json(result).text +
              ",\"args\":{") {
    if constexpr (std::is_same_v<Result, aclError>) succeeded_ = result == ACL_SUCCESS;
  }

  template <class T>
  TraceLine& add(std::string_view name, T value) {
    using Target = std::remove_pointer_t<T>;
    // Where a function hands something back through a pointer, that is what matters.
    if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target> && !std::is_const_v<Target> &&
                  !std::is_same_v<Target, char>) {
      return add(name, value != nullptr && succeeded_ ? json(*value) : Json{"null"});
    } else {
      text_ +=
          (text_.back() == '{' ? "" : ",") + json(name).text + ":" + json(std::move(value)).text;
      return *this;
    }
  }

  void write() const { npuEmuTrace((text_ + "}").c_str()); }

 private:
  std::string text_;
  bool succeeded_ = true;
};

}  // namespace emu
