// Lets kernels that only move elements handle the dtypes for which ATen has few kernels.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Views an 8-bit float, a packed dtype or a wide unsigned one as a plain integer of the same size.
inline Tensor movable(In tensor) {
  const ScalarType dtype = tensor.scalar_type();
  if (c10::isFloat8Type(dtype) || c10::isBitsType(dtype)) return tensor.view(at::kByte);
  if (dtype == at::kUInt16) return tensor.view(at::kShort);
  if (dtype == at::kUInt32) return tensor.view(at::kInt);
  return dtype == at::kUInt64 ? tensor.view(at::kLong) : tensor;
}

}  // namespace emu
