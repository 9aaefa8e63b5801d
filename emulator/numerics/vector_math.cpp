// The SIMD loops behind vector_math.h.
#include "emulator/numerics/vector_math.h"

#include <algorithm>
#include <array>

#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

// Clang changes the symbol of a function that has target clones, so the clones stay inside this
// file.

// Clang does not vectorize a plain maximum reduction, so this keeps a maximum for each lane.
VECTORIZED float max_simd(const float* values, int64_t count, float peak) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> peaks;
  peaks.fill(peak);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      peaks[lane] = values[i + lane] > peaks[lane] ? values[i + lane] : peaks[lane];
    }
  }
  for (; i < count; ++i) peak = std::max(peak, values[i]);
  for (const float other : peaks) peak = std::max(peak, other);
  return peak;
}

VECTORIZED float exponentiate_simd(float* values, int64_t count, float peak, float gain) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    values[i] = gain * exp_of_negative(values[i] - peak);
    sum += values[i];
  }
  return sum;
}

VECTORIZED void scale_simd(float* values, int64_t count, float factor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

// Sums four parts of the vectors at once, so that each addition need not wait for the one before.
VECTORIZED float dot_simd(const float* left, const float* right, int64_t count) {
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

float max_of(const float* values, int64_t count, float peak) {
  return max_simd(values, count, peak);
}

float exponentiate(float* values, int64_t count, float peak, float gain) {
  return exponentiate_simd(values, count, peak, gain);
}

void scale_vector(float* values, int64_t count, float factor) { scale_simd(values, count, factor); }

float dot(const float* left, const float* right, int64_t count) {
  return dot_simd(left, right, count);
}

}  // namespace emu
