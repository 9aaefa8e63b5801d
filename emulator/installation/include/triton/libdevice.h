// The functions of libdevice that are not one call of libm. Those on floats work in float64.
#pragma once

#include "triton/floats.h"

namespace triton {

// These are in libm, but not every compiler has them built in.
extern "C" {
double j0(double) noexcept;
double j1(double) noexcept;
double jn(int, double) noexcept;
double y0(double) noexcept;
double y1(double) noexcept;
double yn(int, double) noexcept;
double lgamma_r(double, int*) noexcept;
int fesetround(int) noexcept;
}

// The values of <fenv.h>.
#if defined(__aarch64__)
enum Rounding { kToNearest = 0, kDownward = 0x800000, kUpward = 0x400000, kTowardZero = 0xc00000 };
#else
enum Rounding { kToNearest = 0, kDownward = 0x400, kUpward = 0x800, kTowardZero = 0xc00 };
#endif

// Calls `operation` in a rounding mode. The volatile values keep it between the two switches.
template <class Operation, class... Operands>
auto with_rounding(Rounding mode, Operation operation, volatile Operands... operands) {
  fesetround(mode);
  const volatile auto result = operation(Operands{operands}...);
  fesetround(kToNearest);
  return result;
}

constexpr double kPi = 3.141592653589793;
constexpr double kSqrtPi = 1.772453850905516;
constexpr double kSqrtTwo = 1.4142135623730951;

// Unlike lgamma, it writes no global variable.
inline double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

inline double sinpi(double x) {
  const double turn = __builtin_remainder(x, 2);
  const double a = __builtin_fabs(turn);
  return __builtin_copysign(__builtin_sin(kPi * (a > 0.5 ? 1 - a : a)), a == 1 ? x : turn);
}

inline double cospi(double x) {
  return __builtin_sin(kPi * (0.5 - __builtin_fabs(__builtin_remainder(x, 2))));
}

// The modified Bessel function of the first kind, of order 0 or 1, by its power series.
inline double bessel_i(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (double k = 1; __builtin_fabs(term) > 0x1p-60 * __builtin_fabs(sum); ++k) {
    term *= x / (2 * k) * (x / (2 * (k + order)));
    sum += term;
  }
  return sum;
}

// exp(x^2) * erfc(x)
inline double erfcx(double x) {
  if (x < -27) return __builtin_inf();
  if (x < 25) {
    const double square = x * x;
    return __builtin_exp(square) * (1 + __builtin_fma(x, x, -square)) * __builtin_erfc(x);
  }
  double series = 1;
  for (int k = 15; k > 0; k -= 2) series = 1 - series * k / (2 * x * x);
  return series / kSqrtPi / x;
}

constexpr int kNewtonSteps = 6;

// For |y| <= 1/2.
inline double central_erfinv(double y) {
  double x = y * kSqrtPi / 2;
  for (int step = 0; step < kNewtonSteps; ++step) {
    x -= (__builtin_erf(x) - y) * __builtin_exp(x * x) * kSqrtPi / 2;
  }
  return x;
}

// For y <= 1/2. It solves log(erfc(x)) = log(y), which is nearly a parabola and cannot underflow.
inline double tail_erfcinv(double y) {
  if (y == 0) return __builtin_inf();
  const double target = __builtin_log(y);
  double x = __builtin_sqrt(-target);
  for (int step = 0; step < kNewtonSteps; ++step) {
    const double scaled = erfcx(x);
    x += (__builtin_log(scaled) - x * x - target) * scaled * kSqrtPi / 2;
  }
  return x;
}

inline double erfinv(double y) {
  const double a = __builtin_fabs(y);
  return __builtin_copysign(a <= 0.5 ? central_erfinv(a) : tail_erfcinv(1 - a), y);
}

inline double erfcinv(double y) { return y <= 0.5 ? tail_erfcinv(y) : erfinv(1 - y); }

template <class Float>
TRITON_INLINE Float relu(Float x) {
  return x < 0 ? 0 : x;
}

// nextafter on the bits of a 16-bit float.
template <float (*Widen)(u16)>
u16 next_after_16(u16 from, u16 to) {
  const float x = Widen(from);
  const float y = Widen(to);
  if (__builtin_isnan(x)) return from;
  if (__builtin_isnan(y) || x == y) return to;
  if (x == 0) return (to & 0x8000) | 1;
  return (x < y) == (x > 0) ? from + 1 : from - 1;
}

// Multiplies the low 24 bits, as signed numbers.
inline i64 multiply_24(u32 a, u32 b) {
  return i64{static_cast<i32>(a << 8) >> 8} * (static_cast<i32>(b << 8) >> 8);
}

// A negative exponent gives the truncated quotient, as in torch.
inline i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1;
  u64 factor = base;
  for (u64 rest = exponent; rest != 0; rest >>= 1, factor *= factor) {
    if ((rest & 1) != 0) result *= factor;
  }
  return static_cast<i64>(result);
}

inline int leading_zeros(u64 x) { return x == 0 ? 64 : __builtin_clzll(x); }

inline u64 reverse_bits(u64 x) {
  u64 result = 0;
  for (int bit = 0; bit < 64; ++bit) result |= ((x >> bit) & 1) << (63 - bit);
  return result;
}

// Each of the selector's four low nibbles picks one of the eight bytes.
inline u32 permute_bytes(u32 low, u32 high, u32 selector) {
  const u64 bytes = (u64{high} << 32) | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= ((bytes >> (8 * ((selector >> (4 * i)) & 7))) & 0xff) << (8 * i);
  }
  return result;
}

}  // namespace triton
