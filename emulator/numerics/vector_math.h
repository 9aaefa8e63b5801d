// Vector loops over a line of float32 numbers, which several kernels use.
#pragma once

#include <cstdint>

namespace emu {

// Of the line and `peak`. NaNs in the line are passed over.
float largest(const float* line, int64_t count, float peak);

// Replaces each score by gain * exp(score - peak), and returns their sum.
float exponentiate(float* line, int64_t count, float peak, float gain = 1);

void scale_line(float* line, int64_t count, float factor);

float dot(const float* left, const float* right, int64_t count);

}  // namespace emu
