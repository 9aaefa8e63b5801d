// Conversions between the float types of Triton kernels, and from them to integers. The narrow
// floats are held as bits. Nothing here branches, so that loops over these functions vectorize.
#pragma once

#include "abi/triton_program.h"

// A call that is not inlined keeps its loop from being vectorized.
#ifdef __OPTIMIZE__
#define TRITON_INLINE [[gnu::always_inline]] inline
#else
#define TRITON_INLINE inline
#endif

namespace triton {

template <class To, class From>
TRITON_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

constexpr u32 kMagnitudeMask = 0x7fffffff;
constexpr u32 kInfinityBits = 0x7f800000;
constexpr u32 kNanBits = 0x7fc00000;

// For exponents from -126 to 127.
TRITON_INLINE float power_of_two(i32 exponent) {
  return bit_cast<float>(static_cast<u32>(exponent + 127) << 23);
}

// A float type with fewer exponent bits than float32. Largest is the code of the largest finite
// value. Overflow is the code that larger values round to: Triton's casts to FP8 saturate.
template <class Bits, int Mantissa, int Bias, i32 Largest, i32 Overflow, i32 Nan>
struct NarrowFloat {
  static constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  static constexpr i32 kSign = 1 << kSignShift;
  static constexpr int kDropped = 23 - Mantissa;
  static constexpr i32 kRebias = (127 - Bias) << 23;
  static constexpr bool kHasNegativeZero = Nan != kSign;

  TRITON_INLINE static float widen(Bits bits) {
    const i32 code = bits & (kSign - 1);
    const float subnormal = static_cast<float>(code) * power_of_two(1 - Bias - Mantissa);
    u32 wide = code < (1 << Mantissa) ? bit_cast<u32>(subnormal) : (code << kDropped) + kRebias;
    if constexpr (kHasNegativeZero) {
      wide |= code > Largest ? kInfinityBits : 0;
    } else {
      wide = bits == Nan ? kNanBits : wide;
    }
    return bit_cast<float>(wide | (static_cast<u32>(bits & kSign) << (31 - kSignShift)));
  }

  template <bool TowardZero = false>
  TRITON_INLINE static Bits narrow(float value) {
    constexpr i32 kSmallestNormal = kRebias + (1 << 23);
    const i32 magnitude = bit_cast<u32>(value) & kMagnitudeMask;
    const float small = bit_cast<float>(magnitude < kSmallestNormal ? magnitude : kSmallestNormal);
    i32 code = magnitude - kRebias;
    i32 subnormal = 0;
    i32 limit = Overflow;
    if constexpr (TowardZero) {
      subnormal = static_cast<i32>(small * power_of_two(Bias + Mantissa - 1));
      limit = magnitude == kInfinityBits ? Overflow : Largest;
    } else {
      // The last place of this sum is that of the subnormals, so the addition does the rounding.
      const float offset = power_of_two(24 - Bias - Mantissa);
      subnormal = bit_cast<i32>(small + offset) - bit_cast<i32>(offset);
      code += (1 << (kDropped - 1)) - 1 + ((code >> kDropped) & 1);
    }
    code = magnitude < kSmallestNormal ? subnormal : code >> kDropped;
    code = code < limit ? code : limit;
    code = magnitude > static_cast<i32>(kInfinityBits) ? Nan : code;
    const i32 sign = (bit_cast<u32>(value) >> 31) << kSignShift;
    return static_cast<Bits>(kHasNegativeZero || code != 0 ? code | sign : 0);
  }
};

// Defines NAME_to_f32, f32_to_NAME, which rounds to nearest even, and f32_to_NAME_rtz.
#define TRITON_NARROW_FLOAT(NAME, BITS, ...)                    \
  TRITON_INLINE float NAME##_to_f32(BITS bits) {                \
    return NarrowFloat<BITS, __VA_ARGS__>::widen(bits);         \
  }                                                             \
  TRITON_INLINE BITS f32_to_##NAME(float value) {               \
    return NarrowFloat<BITS, __VA_ARGS__>::narrow(value);       \
  }                                                             \
  TRITON_INLINE BITS f32_to_##NAME##_rtz(float value) {         \
    return NarrowFloat<BITS, __VA_ARGS__>::narrow<true>(value); \
  }

TRITON_NARROW_FLOAT(f16, u16, 10, 15, 0x7bff, 0x7c00, 0x7e00)
TRITON_NARROW_FLOAT(f8E4M3FN, u8, 3, 7, 0x7e, 0x7e, 0x7f)
TRITON_NARROW_FLOAT(f8E5M2, u8, 2, 15, 0x7b, 0x7b, 0x7f)
TRITON_NARROW_FLOAT(f8E4M3FNUZ, u8, 3, 8, 0x7f, 0x7f, 0x80)
TRITON_NARROW_FLOAT(f8E5M2FNUZ, u8, 2, 16, 0x7f, 0x7f, 0x80)
#undef TRITON_NARROW_FLOAT

TRITON_INLINE float bf16_to_f32(u16 bits) { return bit_cast<float>(static_cast<u32>(bits) << 16); }

TRITON_INLINE u16 f32_to_bf16(float value) {
  const u32 bits = bit_cast<u32>(value);
  return (__builtin_isnan(value) ? kNanBits : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

TRITON_INLINE u16 f32_to_bf16_rtz(float value) {
  return (__builtin_isnan(value) ? kNanBits : bit_cast<u32>(value)) >> 16;
}

// The elements and the scales of the microscaling formats. This one reads the low four bits.
TRITON_INLINE float f4E2M1FN_to_f32(u8 bits) {
  const u32 code = bits & 7;
  const u32 magnitude = code < 2 ? code * (126 << 23) : (code << 22) + (126 << 23);
  return bit_cast<float>(magnitude | (static_cast<u32>(bits & 8) << 28));
}

TRITON_INLINE float f8E8M0FNU_to_f32(u8 bits) {
  const float power = bits == 0 ? 0x1p-127F : power_of_two(bits - 127);
  return bits == 0xff ? __builtin_nanf("") : power;
}

TRITON_INLINE float f64_to_f32_rtz(double value) {
  const auto nearest = static_cast<float>(value);
  const bool rounded_away = __builtin_fabs(nearest) > __builtin_fabs(value);
  return bit_cast<float>(bit_cast<u32>(nearest) - rounded_away);
}

// Rounds to odd. Rounding this result to a narrower type equals rounding `value` to that type.
TRITON_INLINE float f64_to_f32_odd(double value) {
  const float truncated = f64_to_f32_rtz(value);
  return bit_cast<float>(bit_cast<u32>(truncated) | (truncated != value));
}

// Truncates and saturates. NaN becomes 0.
template <class Integer, class Float>
TRITON_INLINE Integer float_to_integer(Float value) {
  constexpr bool kSigned = static_cast<Integer>(-1) < 0;
  constexpr int kDigits = 8 * sizeof(Integer) - kSigned;
  constexpr auto kMax = static_cast<Integer>(~u64{0} >> (64 - kDigits));
  constexpr Float kEnd = static_cast<Float>(u64{1} << (kDigits - 1)) * 2;
  constexpr Float kMin = kSigned ? -kEnd : 0;
  const Float raised = value < kMin ? kMin : value;
  const auto inside = static_cast<Integer>(raised < kEnd ? raised : 0);
  return value >= kEnd ? kMax : inside;
}

}  // namespace triton
