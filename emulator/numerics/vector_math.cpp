#include "emulator/numerics/vector_math.h"

#include <algorithm>
#include <array>

#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

// Clang gives a function with clones another symbol, so these stay inside the file.

// Clang does not vectorize a reduction to the maximum, but does this.
VECTORIZED float largest_in_lanes(const float* line, int64_t count, float peak) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> peaks;
  peaks.fill(peak);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      peaks[lane] = line[i + lane] > peaks[lane] ? line[i + lane] : peaks[lane];
    }
  }
  for (; i < count; ++i) peak = std::max(peak, line[i]);
  for (const float other : peaks) peak = std::max(peak, other);
  return peak;
}

VECTORIZED float exponentiate_in_lanes(float* line, int64_t count, float peak, float gain) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    line[i] = gain * exp_of_negative(line[i] - peak);
    sum += line[i];
  }
  return sum;
}

VECTORIZED void scale_in_lanes(float* line, int64_t count, float factor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) line[i] *= factor;
}

// Four parts at once, or each addition would wait for the one before.
VECTORIZED float dot_in_lanes(const float* left, const float* right, int64_t count) {
  const int64_t part = count / 64 * 16;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < part; ++i) {
    const auto term = [&](int64_t n) { return left[n * part + i] * right[n * part + i]; };
    sum += (term(0) + term(1)) + (term(2) + term(3));
  }
  for (int64_t i = 4 * part; i < count; ++i) sum += left[i] * right[i];
  return sum;
}

}  // namespace

float largest(const float* line, int64_t count, float peak) {
  return largest_in_lanes(line, count, peak);
}

float exponentiate(float* line, int64_t count, float peak, float gain) {
  return exponentiate_in_lanes(line, count, peak, gain);
}

void scale_line(float* line, int64_t count, float factor) { scale_in_lanes(line, count, factor); }

float dot(const float* left, const float* right, int64_t count) {
  return dot_in_lanes(left, right, count);
}

}  // namespace emu
