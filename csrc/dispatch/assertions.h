// Checks of values on the device, for composed operators. CANN's kernels make their own checks.
#pragma once

#include <string_view>

#include "csrc/launch/tensors.h"

namespace npu {

// Does not synchronize. If an element is false, the next synchronization throws the message. The
// stream keeps running until then, so the launches that follow must be safe for any values.
inline void assert_all(In condition, std::string_view message) {
  at::_assert_async(condition.all(), message);
}

// False for NaN.
inline Tensor is_between(In values, const Scalar& low, const Scalar& high) {
  return (values >= low) & (values <= high);
}

}  // namespace npu
