// The float32 functions on which the speed of Triton kernels rests. They do not branch, so loops
// over them vectorize, and they are within 2 units in the last place. The polynomials are minimax
// fits over the ranges that the comments give.
#pragma once

#include "triton/floats.h"
#include "triton/libdevice.h"

namespace triton {

// Evaluates a polynomial, whose coefficients start with the constant term.
TRITON_INLINE float polynomial(float /*x*/, float constant) { return constant; }

template <class... Floats>
TRITON_INLINE float polynomial(float x, float constant, Floats... higher) {
  return __builtin_fmaf(polynomial(x, higher...), x, constant);
}

// Adding this rounds a small float to an integer, which the sum's low bits then hold.
constexpr float kRoundingOffset = 0x1.8p23F;
constexpr float kLog2E = 0x1.715476p0F;
constexpr float kLog2ELow = 0x1.4ae0c0p-26F;
constexpr float kLn2 = 0x1.62e430p-1F;
constexpr float kLn2Low = -0x1.05c610p-29F;

TRITON_INLINE float masked_bits(float x, u32 mask) {
  return bit_cast<float>(bit_cast<u32>(x) & mask);
}

// Returns x * 2^n, where `shifted` is n + kRoundingOffset. Two steps reach the subnormals.
TRITON_INLINE float scale_by_exponent(float x, float shifted) {
  const u32 exponent = bit_cast<u32>(shifted) << 23;
  const u32 half = (bit_cast<u32>(shifted) >> 1) << 23;
  return x * bit_cast<float>(half + 0x3f800000) * bit_cast<float>(exponent - half + 0x3f800000);
}

TRITON_INLINE float exp_f32(float x) {
  // Underflow is slow on x86, and masked softmax is full of it. Such inputs are replaced by 0.
  const u32 nonzero = -static_cast<u32>(!(x < -104.0F));
  x = masked_bits(x > 89.0F ? 89.0F : x, nonzero);
  const float shifted = __builtin_fmaf(x, kLog2E, kRoundingOffset);
  const float n = shifted - kRoundingOffset;
  const float r = __builtin_fmaf(n, -kLn2Low, __builtin_fmaf(n, -kLn2, x));  // |r| <= ln(2) / 2
  const float power = polynomial(r, 1.0F, 1.0F, 4.9999994e-1F, 1.6666521e-1F, 4.1668266e-2F,
                                 8.368676e-3F, 1.3820742e-3F);
  return masked_bits(scale_by_exponent(power, shifted), nonzero);
}

TRITON_INLINE float exp2_f32(float x) {
  const u32 nonzero = -static_cast<u32>(!(x < -150.0F));
  x = masked_bits(x > 128.0F ? 128.0F : x, nonzero);
  const float shifted = x + kRoundingOffset;
  const float r = x - (shifted - kRoundingOffset);  // |r| <= 1 / 2
  const float power = polynomial(r, 1.0F, 6.931472e-1F, 2.4022648e-1F, 5.5503596e-2F, 9.618499e-3F,
                                 1.3390972e-3F, 1.5329332e-4F);
  return masked_bits(scale_by_exponent(power, shifted), nonzero);
}

// For a positive, finite x: log(x) = exponent * log(2) + fraction + correction.
struct LogTerms {
  float exponent;
  float fraction;
  float correction;
};

TRITON_INLINE LogTerms log_terms(float x) {
  constexpr u32 kSqrtHalfBits = 0x3f3504f3;
  const bool subnormal = x < 0x1p-126F;
  const u32 bits = bit_cast<u32>(x * (subnormal ? 0x1p23F : 1.0F));
  const i32 exponent = static_cast<i32>(bits - kSqrtHalfBits) >> 23;
  // 1 + f is between sqrt(1/2) and sqrt(2).
  const float f = bit_cast<float>(bits - (static_cast<u32>(exponent) << 23)) - 1.0F;
  const float series =
      polynomial(f, -4.9999988e-1F, 3.3333325e-1F, -2.50016e-1F, 2.0002002e-1F, -1.6608764e-1F,
                 1.4181177e-1F, -1.3244627e-1F, 1.2908785e-1F, -7.623394e-2F);
  return {static_cast<float>(exponent - (subnormal ? 23 : 0)), f, f * f * series};
}

// Returns `result` for a positive, finite x, and otherwise what every logarithm gives.
TRITON_INLINE float log_special_cases(float x, float result) {
  result = x < __builtin_inff() ? result : x;
  result = x == 0 ? -__builtin_inff() : result;
  return x < 0 ? __builtin_nanf("") : result;
}

TRITON_INLINE float log_f32(float x) {
  const LogTerms terms = log_terms(x);
  const float low = __builtin_fmaf(terms.exponent, kLn2Low, terms.correction) + terms.fraction;
  return log_special_cases(x, __builtin_fmaf(terms.exponent, kLn2, low));
}

TRITON_INLINE float log2_f32(float x) {
  const LogTerms terms = log_terms(x);
  const float low = __builtin_fmaf(terms.correction, kLog2E, terms.fraction * kLog2ELow);
  return log_special_cases(x, __builtin_fmaf(terms.fraction, kLog2E, low) + terms.exponent);
}

TRITON_INLINE float tanh_f32(float x) {
  const float a = __builtin_fabsf(x);
  const float square = a * a;
  const float series = polynomial(square, -3.3333284e-1F, 1.3331486e-1F, -5.3743172e-2F,
                                  2.0649709e-2F, -5.716203e-3F);
  const float small = __builtin_fmaf(square * series, a, a);
  const float large = 1.0F - 2.0F / (exp_f32(2.0F * (a > 10.0F ? 10.0F : a)) + 1.0F);
  return __builtin_copysignf(a < 0.625F ? small : large, x);
}

TRITON_INLINE float erf_f32(float x) {
  const float a = __builtin_fabsf(x);
  const float series = polynomial(a * a, 1.2837917e-1F, -3.761263e-1F, 1.1283618e-1F,
                                  -2.6855126e-2F, 5.190734e-3F, -8.0307614e-4F, 7.920368e-5F);
  const float small = __builtin_fmaf(series, a, a);
  // From 4 on, the result rounds to 1.
  const float log_erfc =
      polynomial((a > 4.0F ? 4.0F : a) - 1.0F, -1.8496056e+0F, -2.638963e+0F, -8.4316826e-1F,
                 -4.128337e-2F, 9.496837e-3F, -1.5202956e-3F, 1.0236119e-4F);
  return __builtin_copysignf(a < 1.0F ? small : 1.0F - exp_f32(log_erfc), x);
}

}  // namespace triton
