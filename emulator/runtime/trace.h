// NPU_EMU_TRACE, which writes a line of JSON for each call. docs/emulator.md describes the format.
// Every exported function uses this header, so it only collects values and leaves JSON to the
// few sources that include trace_json.h.
#pragma once

#include <cstdlib>
#include <cstring>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "abi/acl_runtime_types.h"
#include "emulator/runtime/services.h"

namespace emu {

inline const bool is_tracing = [] {
  const char* path = std::getenv("NPU_EMU_TRACE");
  return path != nullptr && *path != '\0';
}();

// Keeps the cost of tracing, including its stack frame, out of calls that are not traced.
[[gnu::cold, gnu::noinline]] void out_of_line(const auto& action) { action(); }

// Keeps an object's members in the order in which they were added.
using Json = nlohmann::ordered_json;

// An argument or return value of a traced call. It does not own what it refers to.
using TraceValue =
    std::variant<const void*, bool, int64_t, uint64_t, double, std::string_view,
                 std::span<const int64_t>, std::span<const bool>, std::span<const aclTensor* const>,
                 std::span<const aclScalar* const>, const Json*>;

template <class T>
TraceValue trace_value(const T& value) {
  if constexpr (std::is_same_v<T, Json>) {
    return &value;
  } else if constexpr (std::is_same_v<T, const char*>) {
    return value != nullptr ? TraceValue(std::string_view(value)) : TraceValue();
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<const void*>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return double{value};
  } else if constexpr (std::is_enum_v<T> || std::is_signed_v<T>) {
    return static_cast<int64_t>(value);
  } else if constexpr (std::is_unsigned_v<T> && !std::is_same_v<T, bool>) {
    return uint64_t{value};
  } else {
    return value;
  }
}

inline TraceValue trace_value(const aclrtIpcEventHandle& handle) {
  return std::string_view(handle.reserved, strnlen(handle.reserved, sizeof(handle.reserved)));
}

struct TracedCall {
  std::string_view function;
  TraceValue result;
  std::vector<std::pair<std::string_view, TraceValue>> arguments;
  bool uses_ai_cpu = false;
};

}  // namespace emu

// Appends a line to the trace file.
EMU_EXPORT void npuEmuTrace(const emu::TracedCall* call);

namespace emu {

// Collects one call. The strings, spans and JSON values that it is given must outlive write().
class TraceLine {
 public:
  template <class Result>
  TraceLine(std::string_view function, Result result) : call_{function, trace_value(result), {}} {
    if constexpr (std::is_same_v<Result, aclError>) succeeded_ = result == ACL_SUCCESS;
  }

  template <class T>
  [[gnu::noinline]] TraceLine& add(std::string_view name, const T& value) {
    using Target = std::remove_pointer_t<T>;
    // For an output parameter, the trace shows the value that was returned through it.
    if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target> && !std::is_const_v<Target> &&
                  !std::is_same_v<Target, char>) {
      return append(name, value != nullptr && succeeded_ ? trace_value(*value) : TraceValue());
    } else {
      return append(name, trace_value(value));
    }
  }

  void mark_ai_cpu() { call_.uses_ai_cpu = true; }
  void write() const { npuEmuTrace(&call_); }

 private:
  [[gnu::noinline]] TraceLine& append(std::string_view name, TraceValue value) {
    call_.arguments.emplace_back(name, value);
    return *this;
  }

  TracedCall call_;
  bool succeeded_ = true;
};

}  // namespace emu
