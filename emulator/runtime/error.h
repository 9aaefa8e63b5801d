// The emulator's exceptions. call.h turns them into CANN's status codes at the C interface.
#pragma once

#include <span>
#include <sstream>
#include <stdexcept>
#include <string>

#include "abi/acl_types.h"

namespace emu {

inline std::ostream& operator<<(std::ostream& out, std::span<const int64_t> sizes) {
  out << '[';
  for (size_t i = 0; i < sizes.size(); ++i) out << (i > 0 ? ", " : "") << sizes[i];
  return out << ']';
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

struct Error : std::runtime_error {
  Error(aclError code, const std::string& message) : std::runtime_error(message), code(code) {}
  aclError code;
};

// A status that is returned without changing the thread's last error.
struct BareStatus : std::exception {
  explicit BareStatus(aclError code) : code(code) {}
  aclError code;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(aclError code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ACL_ERROR_INVALID_PARAM, name, " is null");
  return *pointer;
}

}  // namespace emu
