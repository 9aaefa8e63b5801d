// Error codes, and the macro that checks CANN's status.
#pragma once

#include <c10/util/Exception.h>
#include <torch_npu/csrc/core/npu/NPUMacros.h>

#include <string>

enum class SubModule { PTA, OPS, DIST, GRAPH, PROF };
enum class ErrCode {
  PARAM = 1,
  TYPE,
  VALUE,
  PTR,
  INTERNAL,
  MEMORY,
  NOT_SUPPORT,
  NOT_FOUND,
  UNAVAIL,
  SYSCALL,
  TIMEOUT,
  PERMISSION,
  ACL = 100,
  HCCL = 200
};

// The line with an ERRnnnnn code, for the end of a message.
TORCH_NPU_API std::string formatErrorCode(SubModule module, ErrCode code);

#define PTA_ERROR(code) formatErrorCode(SubModule::PTA, code)
#define OPS_ERROR(code) formatErrorCode(SubModule::OPS, code)
#define DIST_ERROR(code) formatErrorCode(SubModule::DIST, code)

namespace c10_npu {
// Throws, with CANN's reason, unless the status is success.
TORCH_NPU_API void check_status(int status, const char* what);
}  // namespace c10_npu

#define NPU_CHECK_ERROR(call, ...) c10_npu::check_status(call, #call)
