// The numbers of 4 and 8 bits that quantized operators read and write.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// A tensor of half-byte numbers has an element for each pair.
inline constexpr ScalarType kInt4 = ScalarType::Bits4x2;
inline constexpr ScalarType kFloat4E2M1 = ScalarType::Bits2x4;
inline constexpr ScalarType kFloat4E1M2 = ScalarType::Bits1x8;
inline constexpr ScalarType kHiFloat8 = ScalarType::Bits8;

// In float32, with an element for each number.
Tensor decoded(In tensor);

// Stores as many values as the result has numbers. Integers and narrow floats saturate, and are
// rounded as "rint", "round" (ties away from zero), "floor", "ceil" or "trunc" says.
void encode(In result, In values, std::string_view rounding = "rint");

// Returns the values as a new tensor of that dtype, rounded as encode() does by default.
inline Tensor encoded(In values, ScalarType dtype) {
  Tensor result = at::empty(values.sizes(), dtype);
  encode(result, values);
  return result;
}

// The largest finite value of a dtype that quantization produces.
float largest_of(ScalarType dtype);

// Stores each row divided by its scale, which makes it reach the result's largest number. Returns
// the scales, with a last dimension of 1.
Tensor quantize_rows(In result, In values);

// Some entries take int32 for eight int4.
Tensor int4_if_packed(In tensor);

// `value` if the optional tensor is absent.
inline Tensor or_else(In tensor, double value) {
  return tensor.defined() ? tensor : at::scalar_tensor(value, at::kFloat);
}

}  // namespace emu
