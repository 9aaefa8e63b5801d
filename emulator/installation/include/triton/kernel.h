// What the C++ translation of a Triton kernel calls. No operand may crash the process or give
// different results at different optimization levels, even where Triton leaves the result open.
#pragma once

#include "abi/triton_program.h"
#include "triton/floats.h"
#include "triton/math.h"

#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace triton {

template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < 0;

// Unlike `?:`, this evaluates both operands, so that the loop around it has no branch.
template <class T>
TRITON_INLINE T choose(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
TRITON_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
TRITON_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TRITON_INLINE T magnitude(T a) {
  return a < 0 ? static_cast<T>(-a) : a;
}

// A lane that is masked off may divide by zero.
template <class T>
TRITON_INLINE T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return kIsSigned<T> && b == static_cast<T>(-1) ? static_cast<T>(-a) : static_cast<T>(a / b);
}

template <class T>
TRITON_INLINE T remainder(T a, T b) {
  return static_cast<T>(a - static_cast<T>(quotient(a, b) * b));
}

template <class T>
TRITON_INLINE T shift_left(T a, T count) {
  return count < 8 * sizeof(T) ? static_cast<T>(a << count) : 0;
}

template <class T>
TRITON_INLINE T shift_right(T a, T count) {
  if (static_cast<u64>(count) < 8 * sizeof(T)) return static_cast<T>(a >> count);
  return kIsSigned<T> && a < 0 ? static_cast<T>(-1) : 0;
}

TRITON_INLINE u32 high_product(u32 a, u32 b) { return static_cast<u32>(u64{a} * b >> 32); }
TRITON_INLINE u64 high_product(u64 a, u64 b) { return static_cast<u64>(__uint128_t{a} * b >> 64); }

TRITON_INLINE float float_remainder(float a, float b) { return __builtin_fmodf(a, b); }
TRITON_INLINE double float_remainder(double a, double b) { return __builtin_fmod(a, b); }

template <class T>
TRITON_INLINE bool are_ordered(T a, T b) {
  return !__builtin_isunordered(a, b);
}

template <class T>
TRITON_INLINE bool less_or_greater(T a, T b) {
  return __builtin_islessgreater(a, b);
}

template <class T>
TRITON_INLINE T max_number(T a, T b) {
  return choose(__builtin_isnan(b), a, larger(a, b));
}

template <class T>
TRITON_INLINE T min_number(T a, T b) {
  return choose(__builtin_isnan(b), a, smaller(a, b));
}

template <class T>
TRITON_INLINE T max_or_nan(T a, T b) {
  return choose(__builtin_isnan(a), a, larger(a, b));
}

template <class T>
TRITON_INLINE T min_or_nan(T a, T b) {
  return choose(__builtin_isnan(a), a, smaller(a, b));
}

inline i32 checked_index(const Program& program, const char* site, i64 index, i64 size) {
  if (index < 0 || index >= size) {
    program.services->fail(program, site, "an index lies outside its tile");
  }
  return static_cast<i32>(index);
}

template <class T>
inline bool is_evenly_spaced(const T* values, i32 count) {
  const u64 step = static_cast<u64>(values[1]) - static_cast<u64>(values[0]);
  u64 deviation = 0;
  for (i32 i = 1; i < count; ++i) {
    deviation |= static_cast<u64>(values[i]) - static_cast<u64>(values[i - 1]) - step;
  }
  return deviation == 0;
}

// These return false if the pointers are only the rows' ends, and all are needed.
inline bool load(const Program& program, const Access& access, bool only_ends,
                 const Pointer* pointers, const u8* mask, void* tile) {
  if (only_ends) return program.services->load_rows(program, access, pointers, mask, tile);
  program.services->gather(program, access, pointers, mask, tile);
  return true;
}

inline bool store(const Program& program, const Access& access, bool only_ends,
                  const Pointer* pointers, const u8* mask, const void* tile) {
  if (only_ends) return program.services->store_rows(program, access, pointers, mask, tile);
  program.services->scatter(program, access, pointers, mask, tile);
  return true;
}

template <class T>
inline T* locate(const Program& program, const char* site, Pointer pointer, bool writes) {
  return static_cast<T*>(program.services->locate(program, site, pointer, sizeof(T), writes));
}

template <class T>
inline T read(const T* address) {
  T value;
  __builtin_memcpy(&value, address, sizeof(T));
  return value;
}

template <class T>
inline void write(T* address, T value) {
  __builtin_memcpy(address, &value, sizeof(T));
}

// Compares bits. If they differ, `expected` becomes the value in memory.
template <class T>
inline bool compare_exchange(T* address, T& expected, T desired) {
  return __atomic_compare_exchange(address, &expected, &desired, false, __ATOMIC_SEQ_CST,
                                   __ATOMIC_SEQ_CST);
}

}  // namespace triton
