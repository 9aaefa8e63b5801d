// Turns CANN's status codes into exceptions, and issues warnings.
#pragma once

#include <c10/util/Exception.h>

#include <string>
#include <string_view>

#include "csrc/cann/loader.h"
#include "csrc/cann/log.h"

namespace npu {

// The vendor's ERRnnnnn codes, which people search for and supervisors read from logs.
enum class Module : uint8_t { kFramework, kOperators, kDistributed, kGraph, kProfiler };
enum class Cause : uint16_t {
  kParameter = 1,
  kType,
  kValue,
  kPointer,
  kInternal,
  kMemory,
  kNotSupported,
  kNotFound,
  kUnavailable,
  kSystemCall,
  kTimeout,
  kPermission,
  kAcl = 100,
  kHccl = 200,
};

// The line that ends an error's message. Empty with TORCH_NPU_COMPACT_ERROR_OUTPUT.
std::string error_code(Cause cause, Module module = Module::kFramework);

// Returns and clears CANN's message about this thread's last failure.
std::string take_cann_message();
// Clears an expected failure, so that no other library mistakes it for its own.
void clear_cann_error();

[[noreturn]] void throw_cann_error(aclError status, std::string_view what_failed);

template <class... Parameters>
void call(const cann::Function<aclError(Parameters...)>& function,
          std::type_identity_t<Parameters>... arguments) {
  const aclError status = function(arguments...);
  log::write(log::kAcl, log::kDebug, function.name, " returned ", status);
  if (status != ACL_SUCCESS) [[unlikely]] {
    throw_cann_error(status, function.name);
  }
}

[[noreturn]] void throw_missing_function(const char* name);

// Returns a function that some releases of CANN lack, or throws if this release lacks it.
template <class Signature>
const cann::Function<Signature>& needed(const cann::Function<Signature>& function) {
  if (!function) throw_missing_function(function.name);
  return function;
}

// Returns false if the status means out of memory, and throws for any other failure.
bool allocation_succeeded(aclError status, std::string_view function);

// False if TORCH_NPU_WARNING_DISABLE, or its older name, is set.
bool wants_warnings();
void warn(const std::string& message);

// Turns an exception into a warning, for destructors and exit handlers, which must not throw.
template <class Action>
void warn_on_failure(const Action& action) noexcept {
  try {
    action();
  } catch (const c10::Error& error) {
    warn(error.what_without_backtrace());
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

}  // namespace npu
