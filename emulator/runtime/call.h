// The boundary of every exported function, where exceptions become CANN's status codes.
#pragma once

#include <exception>
#include <new>
#include <type_traits>

#include "abi/acl_runtime_types.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/services.h"

namespace emu {

// The implementations of the exported functions. They throw where CANN returns an error status.
namespace api {
template <class T>
using Result = std::conditional_t<std::is_same_v<T, aclError>, void, T>;

#define ACL_FUNCTION(library, need, result, name, ...) Result<result> name(__VA_ARGS__);
#include "abi/acl_functions.inc"
#undef ACL_FUNCTION
}  // namespace api

// Must be called inside a catch block.
[[gnu::cold]] inline aclError status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const BareStatus& status) {
    return status.code;
  } catch (const Error& error) {
    npuEmuSetLastError(error.code, error.what());
    return error.code;
  } catch (const std::bad_alloc&) {
    npuEmuSetLastError(ACL_ERROR_RT_MEMORY_ALLOCATION, "the host is out of memory");
    return ACL_ERROR_RT_MEMORY_ALLOCATION;
  } catch (const std::exception& error) {
    npuEmuSetLastError(ACL_ERROR_RT_INTERNAL_ERROR, error.what());
    return ACL_ERROR_RT_INTERNAL_ERROR;
  }
}

// Returns a status if `body` returns void. Otherwise it returns the result of `body`, or a zero
// value on failure.
template <class Body>
auto guarded(const Body& body) noexcept {
  using Result = decltype(body());
  try {
    if constexpr (std::is_void_v<Result>) {
      body();
      return ACL_SUCCESS;
    } else {
      return body();
    }
  } catch (...) {
    [[maybe_unused]] const aclError status = status_of_current_exception();
    if constexpr (std::is_void_v<Result>) {
      return status;
    } else {
      return Result{};
    }
  }
}

}  // namespace emu
