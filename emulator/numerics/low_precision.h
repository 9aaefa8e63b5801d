// The 4-bit and 8-bit formats that quantized operators read and write.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// ATen's opaque dtypes stand for CANN's. A tensor of 4-bit values has one element for each pair.
inline constexpr ScalarType kInt4 = ScalarType::Bits4x2;
inline constexpr ScalarType kFloat4E2M1 = ScalarType::Bits2x4;
inline constexpr ScalarType kFloat4E1M2 = ScalarType::Bits1x8;
inline constexpr ScalarType kHiFloat8 = ScalarType::Bits8;

// Converts a tensor to float32, with 4-bit values unpacked.
Tensor decoded(In tensor);

// Converts the values to the dtype of `result` and stores them there, packing 4-bit ones. Integers
// and narrow floats saturate, and are rounded as "rint", "round" (ties away from zero), "floor",
// "ceil" or "trunc" says.
void encode(In result, In values, std::string_view rounding = "rint");

// Returns the values as a new tensor of that dtype, rounded as encode() does by default.
inline Tensor encoded(In values, ScalarType dtype) {
  Tensor result = at::empty(values.sizes(), dtype);
  encode(result, values);
  return result;
}

// The largest finite value of a dtype that quantization produces.
float largest_of(ScalarType dtype);

// Quantizes each row symmetrically, with a scale that maps its largest magnitude to the largest
// value of the output's dtype. Returns the scales, with a last dimension of 1.
Tensor quantize_rows(In result, In values);

// Views an int32 tensor as int4, for the entries that pack eight int4 into each element.
Tensor int4_if_packed(In tensor);

// Returns the tensor, or the scalar `value` if it is absent.
inline Tensor or_else(In tensor, double value) {
  return tensor.defined() ? tensor : at::scalar_tensor(value, at::kFloat);
}

}  // namespace emu
