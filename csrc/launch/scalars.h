// Converts scalar arguments so that CANN computes with the value that PyTorch would use.
#pragma once

#include <c10/core/Scalar.h>

namespace npu {

// Converts the scalar to the dtype. Like the CPU, and unlike CANN, this throws on overflow.
c10::Scalar fit(const c10::Scalar& value, c10::ScalarType dtype);

// Returns the value that a tensor of this dtype would hold after a conversion: integers wrap, and
// floats round. The dtype's category (bool, integer, float) must be at least the scalar's.
c10::Scalar converted(const c10::Scalar& value, c10::ScalarType dtype);

inline bool is_16_bit_float(c10::ScalarType dtype) {
  return dtype == c10::kHalf || dtype == c10::kBFloat16;
}

// Many aclnn entries round a scalar to the dtype of a 16-bit tensor, where PyTorch keeps float32.
// Within that dtype's normal range this costs one rounding. Outside it, the scalar would overflow
// or lose its precision, and the operator must compute in float32.
bool leaves_normal_range(const c10::Scalar& value, c10::ScalarType dtype);

}  // namespace npu
