// Checks of values that are on the device, for composed operators. A native operator's kernel
// makes its own.
#pragma once

#include <string_view>

#include "csrc/launch/tensors.h"

namespace npu {

// Nothing waits. If an element is false, the next wait for the device throws the message. The
// stream carries on until then, so the launches that follow must be harmless for any values.
inline void assert_all(In condition, std::string_view message) {
  at::_assert_async(condition.all(), message);
}

// False for NaN.
inline Tensor is_between(In values, const Scalar& least, const Scalar& most) {
  return (values >= least) & (values <= most);
}

}  // namespace npu
