// Validation of a call in the first phase, and the ways to refuse it.
#pragma once

#include <exception>

#include "emulator/opapi/operator.h"
#include "emulator/runtime/error.h"

namespace emu {

// Thrown by a check for what CANN finds only while it tiles the kernel, if the entry ignores the
// tiling's status. The first phase then succeeds, and the second fails.
struct LateRefusal : Error {
  explicit LateRefusal(const std::string& reason) : Error(ACLNN_ERR_INNER_TILING_ERROR, reason) {}
};

// Thrown by a check where CANN accepts a call at once and launches no kernel.
struct EarlyReturn : std::exception {};

// The resources that a call needs, added up while its arguments are checked.
struct Requirements {
  size_t words = 0;  // to store the arguments
  size_t tensors = 0;
  int64_t elements = 0;
  uint64_t contiguous_copies = 0;  // bytes of workspace
  uint64_t scratch = 0;            // the other bytes of workspace
  bool does_nothing = false;
  bool uses_ai_cpu = false;
  std::exception_ptr late_refusal;
};

// Throws Error for arguments that the chip would refuse.
Requirements validate(const Operator& op, const Word* arguments);

template <class... Parts>
void refuse_unless(bool condition, const Parts&... reason) {
  if (!condition) [[unlikely]] {
    fail(ACLNN_ERR_PARAM_INVALID, reason...);
  }
}

}  // namespace emu
