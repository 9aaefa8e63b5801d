// Support for hand-written loops that the compiler turns into vector code.
#pragma once

#include <bit>
#include <cstdint>

// On x86 the function is also built for newer vector units, and the loader picks the best.
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif defined(__x86_64__)
#define VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#endif

namespace emu {

// Computes exp(x) for x <= 0, within 2 ulp and without branches. Results below the normal range are
// 0.
[[gnu::always_inline]] inline float exp_of_negative(float x) {
  constexpr float kLowest = -87.0F;
  constexpr float kRounder = 12582912.0F;  // adding 1.5 * 2^23 leaves an integer in the low bits
  const float bounded = x < kLowest ? kLowest : x;
  const float shifted = bounded * 1.44269504F + kRounder;
  const float power = shifted - kRounder;
  const float r = bounded - power * 0.693359375F + power * 2.12194440e-4F;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  const auto scale = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  return x < kLowest ? 0.0F : series * scale;
}

}  // namespace emu
