#pragma once

#include <c10/core/Scalar.h>

namespace npu {

// The value as a number of that dtype's kind. Like the CPU, and unlike CANN, this throws if the
// dtype cannot hold it.
c10::Scalar fit(const c10::Scalar& value, c10::ScalarType dtype);

// The value that a tensor of this dtype would hold after a conversion: integers wrap, and floats
// round. The dtype's kind is at least the value's.
c10::Scalar converted(const c10::Scalar& value, c10::ScalarType dtype);

inline bool is_16_bit_float(c10::ScalarType dtype) {
  return dtype == c10::kHalf || dtype == c10::kBFloat16;
}

// Many of CANN's entries round a number to the dtype of a 16-bit tensor, where PyTorch keeps
// float32. Within that dtype's normal range this costs one rounding. Outside it, the number would
// become infinite or lose its digits, and the operator must compute in float32.
bool leaves_normal_range(const c10::Scalar& value, c10::ScalarType dtype);

}  // namespace npu
