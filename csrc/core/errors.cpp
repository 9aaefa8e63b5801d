// Formats the messages and error codes of CANN's failures.
#include "csrc/core/errors.h"

#include <unistd.h>

#include "csrc/cann/environment.h"
#include "csrc/core/current_device.h"
#include "csrc/core/hooks.h"

namespace npu {
namespace {

bool is_kernel_fault(aclError status) {
  constexpr aclError kModelExecute = 507011;
  constexpr aclError kAiCpuException = 507018;
  constexpr aclError kVectorCoreTimeout = 507034;
  constexpr aclError kVectorCoreTrap = 507036;
  return (status >= kModelExecute && status <= kAiCpuException) ||
         (status >= kVectorCoreTimeout && status <= kVectorCoreTrap);
}

bool is_compact() { return environment::text("TORCH_NPU_COMPACT_ERROR_OUTPUT") == "1"; }

const char* meaning_of(Cause cause) {
  if (cause == Cause::kAcl) return "call acl api failed";
  if (cause == Cause::kHccl) return "call hccl api failed";
  constexpr std::array kMeanings{
      "invalid parameter",    "invalid type",       "invalid value",         "invalid pointer",
      "internal error",       "memory error",       "feature not supported", "resource not found",
      "resource unavailable", "system call failed", "timeout error",         "permission error"};
  return kMeanings.at(static_cast<size_t>(cause) - 1);
}

std::string advice_on_kernel_fault() {
  if (const auto find_site = hooks::fault_site.load()) {
    if (const std::string site = find_site(); !site.empty()) return " " + site;
  }
  if (environment::flag("ASCEND_LAUNCH_BLOCKING")) return "";
  return " Operators run asynchronously, so it may have been called earlier than this traceback "
         "shows. Set TORCH_NPU_TRACK_LAUNCHES=1 or ASCEND_LAUNCH_BLOCKING=1 to see where.";
}

}  // namespace

std::string error_code(Cause cause, Module module) {
  if (is_compact()) return "";
  constexpr std::array kModules{"PTA", "OPS", "DIST", "GRAPH", "PROF"};
  const auto index = static_cast<int>(module);
  const int64_t rank = environment::parse_integer(environment::text("RANK")).value_or(-1);
  return c10::str("\n[ERROR] ", log::timestamp(), " (PID:", getpid(),
                  ", Device:", +current_device(), ", RankID:", rank, ") ERR",
                  std::to_string(100000 + index * 1000 + static_cast<int>(cause)).substr(1), " ",
                  kModules.at(index), " ", meaning_of(cause));
}

std::string take_cann_message() {
  const char* text = cann::aclGetRecentErrMsg();
  std::string message = text != nullptr ? text : "";
  if (const size_t stack = message.find("TraceBack");
      stack != message.npos && stack > 0 && is_compact())
    message.erase(stack);
  message.erase(message.find_last_not_of(" .\r\n") + 1);
  return message.empty() ? "CANN gives no reason" : message;
}

void throw_cann_error(aclError status, std::string_view what_failed) {
  const std::string reason = take_cann_message();
  std::string message = c10::str(what_failed, " failed: ", reason, " (CANN error ", status, ").");
  if (is_kernel_fault(status)) {
    message = c10::str("An operator failed on the NPU: ", reason, " (CANN error ", status, ").",
                       advice_on_kernel_fault());
  }
  log::write(log::kAcl, log::kError, message);
  TORCH_CHECK_WITH(OutOfMemoryError, status != ACL_ERROR_RT_MEMORY_ALLOCATION,
                   "NPU out of memory. ", message, error_code(Cause::kMemory));
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status,
                              message + error_code(Cause::kAcl));
}

void throw_missing_function(const char* name) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "The installed CANN ", cann::version(), " has no ", name,
                              ". This feature needs a newer CANN.",
                              error_code(Cause::kNotSupported));
}

bool allocation_succeeded(aclError status, std::string_view function) {
  if (status == ACL_SUCCESS) return true;
  if (status != ACL_ERROR_RT_MEMORY_ALLOCATION) throw_cann_error(status, function);
  clear_cann_error();
  return false;
}

void clear_cann_error() {
  cann::aclGetRecentErrMsg();
  if (cann::aclrtGetLastError) cann::aclrtGetLastError(ACL_RT_THREAD_LEVEL);
}

bool wants_warnings() {
  const std::string value = environment::text("TORCH_NPU_WARNING_DISABLE");
  return (value.empty() ? environment::text("TORCH_NPU_DISABLED_WARNING") : value) != "1";
}

void warn(const std::string& message) {
  if (!wants_warnings()) return;
  TORCH_WARN(message);
}

}  // namespace npu
