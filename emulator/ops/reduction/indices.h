// Helpers for the kernels that return positions: argmax, sort and their relatives.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

inline Family chip_family() { return operator_settings().chip.family; }

// The indices as a kernel with int32 indices returns them. Only a huge input can make them wrap.
inline Tensor through_int32(In indices, In input) {
  return input.numel() > INT32_MAX ? indices.to(at::kInt) : indices;
}

// Most of the 950's kernels have int64 indices.
inline Tensor through_int32_before_950(In indices, In input) {
  return chip_family() == Family::k950 ? indices : through_int32(indices, input);
}

// ATen has few kernels for uint16, uint32 and uint64. This returns int64 values in the same order
// for those, and any other tensor as it is.
inline Tensor comparable(In values) {
  if (!c10::isBarebonesUnsignedType(values.scalar_type())) return values;
  return values.to(at::kLong).bitwise_xor_(INT64_MIN);
}

// The inverse of comparable().
inline Tensor from_comparable(In keys, ScalarType dtype) {
  return c10::isBarebonesUnsignedType(dtype) ? keys.bitwise_xor(INT64_MIN).to(dtype) : keys;
}

}  // namespace emu
