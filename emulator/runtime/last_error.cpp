// Stores each thread's last error code and message.
#include <string>
#include <utility>

#include "emulator/runtime/call.h"

namespace {
thread_local aclError last_code = ACL_SUCCESS;
thread_local std::string last_message;
thread_local std::string returned_message;
}  // namespace

void npuEmuSetLastError(aclError code, const char* message) {
  last_code = code;
  last_message = message;
}

namespace emu::api {

const char* aclGetRecentErrMsg() {
  returned_message = std::exchange(last_message, {});
  return returned_message.empty() ? nullptr : returned_message.c_str();
}

void aclrtPeekAtLastError(aclrtLastErrLevel level) {
  if (level != ACL_RT_THREAD_LEVEL) fail(ACL_ERROR_INVALID_PARAM, "level ", level, " is unknown");
  if (last_code != ACL_SUCCESS) throw BareStatus(last_code);
}

void aclrtGetLastError(aclrtLastErrLevel level) {
  if (level != ACL_RT_THREAD_LEVEL) fail(ACL_ERROR_INVALID_PARAM, "level ", level, " is unknown");
  if (last_code != ACL_SUCCESS) throw BareStatus(std::exchange(last_code, ACL_SUCCESS));
}

}  // namespace emu::api
