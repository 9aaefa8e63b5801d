// A register-blocked matmul for tiles that fit in the cache, and so need no packing.
#include "emulator/ops/fusion/triton_dot.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace emu {
namespace {

template <class T>
struct DotOperands {
  int64_t m, n, k;
  const T* a;
  const T* b;
  T* c;
};

// Computes the block of kRows by kColumns at (row, column), whose sums stay in registers.
template <int kRegisterBytes, int kRows, int kColumns, class T>
[[gnu::always_inline]] inline void dot_block(const DotOperands<T>& dot, int64_t row,
                                             int64_t column) {
  constexpr int kLanes = std::min<int>(kColumns, kRegisterBytes / sizeof(T));
  constexpr int kVectors = kColumns / kLanes;
  using Vector [[gnu::vector_size(kLanes * sizeof(T))]] = T;
  const int64_t n = dot.n;
  const int64_t k = dot.k;
  const T* a = dot.a + row * k;
  const T* b = dot.b + column;
  T* c = dot.c + row * n + column;

  Vector sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Vector{};
#pragma GCC unroll 2
  for (const T* end = a + k; a != end; ++a, b += n) {
    Vector right[kVectors];
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) std::memcpy(&right[j], b + j * kLanes, sizeof(Vector));
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) sums[i][j] += a[i * k] * right[j];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += n) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      Vector total;
      std::memcpy(&total, c + j * kLanes, sizeof(Vector));
      total += sums[i][j];
      std::memcpy(c + j * kLanes, &total, sizeof(Vector));
    }
  }
}

// Computes the columns from `column` on, in strips of kColumns and then in narrower ones.
template <int kRegisterBytes, int kColumns, class T>
[[gnu::always_inline]] inline void dot_strips(const DotOperands<T>& dot, int64_t column = 0) {
  for (; column + kColumns <= dot.n; column += kColumns) {
    int64_t row = 0;
    // The last eight rows go as two blocks of four, since a smaller block waits for its own sums.
    for (; dot.m - row >= 6 && dot.m - row != 8; row += 6)
      dot_block<kRegisterBytes, 6, kColumns>(dot, row, column);
    for (; dot.m - row >= 4; row += 4) dot_block<kRegisterBytes, 4, kColumns>(dot, row, column);
    for (; row < dot.m; ++row) dot_block<kRegisterBytes, 1, kColumns>(dot, row, column);
  }
  if constexpr (kColumns > 1) dot_strips<kRegisterBytes, kColumns / 2>(dot, column);
}

// VECTORIZED does not serve here, because the block's shape depends on the registers.
#ifdef __x86_64__
template <class T>
[[gnu::target("avx512f,avx512vl,fma")]] void dot_with_avx512(DotOperands<T> dot) {
  dot_strips<64, 256 / sizeof(T)>(dot);
}

template <class T>
[[gnu::target("avx2,fma")]] void dot_with_avx2(DotOperands<T> dot) {
  dot_strips<32, 64 / sizeof(T)>(dot);
}
#endif

template <class T>
void dot_with_widest_vectors(DotOperands<T> dot) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl")) return dot_with_avx512(dot);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return dot_with_avx2(dot);
#endif
  dot_strips<16, 32 / sizeof(T)>(dot);
}

}  // namespace

template <class T>
void tile_dot(triton::i64 m, triton::i64 n, triton::i64 k, const T* a, const T* b, T* c) {
  using Element = std::conditional_t<std::is_integral_v<T>, uint32_t, T>;
  dot_with_widest_vectors<Element>({m, n, k, reinterpret_cast<const Element*>(a),
                                    reinterpret_cast<const Element*>(b),
                                    reinterpret_cast<Element*>(c)});
}

using triton::i32;
using triton::i64;
template void tile_dot(i64, i64, i64, const float*, const float*, float*);
template void tile_dot(i64, i64, i64, const double*, const double*, double*);
template void tile_dot(i64, i64, i64, const i32*, const i32*, i32*);

}  // namespace emu
