// SIMD loops over float32 vectors, which several kernels use.
#pragma once

#include <cstdint>

namespace emu {

// Returns the maximum of the values and `peak`, skipping NaNs among the values.
float max_of(const float* values, int64_t count, float peak);

// Replaces each score by gain * exp(score - peak), and returns their sum.
float exponentiate(float* values, int64_t count, float peak, float gain = 1);

void scale_vector(float* values, int64_t count, float factor);

float dot(const float* left, const float* right, int64_t count);

}  // namespace emu
