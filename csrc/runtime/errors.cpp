#include "csrc/runtime/errors.h"

#include "csrc/cann/environment.h"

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

}  // namespace

std::string take_cann_message() {
  const char* text = cann::aclGetRecentErrMsg();
  std::string message = text != nullptr ? text : "";
  message.erase(message.find_last_not_of(" .\r\n") + 1);
  return message.empty() ? "CANN gives no reason" : message;
}

void throw_cann_error(aclError status, std::string_view what_failed) {
  const std::string reason = take_cann_message();
  std::string message = c10::str(what_failed, " failed: ", reason, " (CANN error ", status, ").");
  if (is_kernel_fault(status)) {
    message = c10::str("An operator failed on the NPU: ", reason, " (CANN error ", status, ").");
    if (!environment::flag("ASCEND_LAUNCH_BLOCKING")) {
      message +=
          " Operators run asynchronously, so it may have been called earlier than this "
          "traceback shows. Set ASCEND_LAUNCH_BLOCKING=1 to see where.";
    }
  }
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, status, message);
}

void throw_missing_function(const char* name) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "The installed CANN ", cann::version(), " has no ", name,
                              ". This feature needs a newer CANN.");
}

bool got_memory(aclError status, std::string_view function) {
  if (status == ACL_SUCCESS) return true;
  if (status != ACL_ERROR_RT_MEMORY_ALLOCATION) throw_cann_error(status, function);
  forget_cann_error();
  return false;
}

void forget_cann_error() {
  cann::aclGetRecentErrMsg();
  if (cann::aclrtGetLastError) cann::aclrtGetLastError(ACL_RT_THREAD_LEVEL);
}

void warn(const std::string& message) {
  if (environment::text("TORCH_NPU_WARNING_DISABLE") == "1") return;
  c10::warn(
      c10::Warning(c10::UserWarning(), {__func__, __FILE__, __LINE__}, message, /*verbatim=*/true));
}

}  // namespace npu
