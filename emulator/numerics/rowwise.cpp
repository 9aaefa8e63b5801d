// Converts rows between float32 and the 16-bit floats.
#include "emulator/numerics/rowwise.h"

#include "emulator/numerics/vectorized.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace emu {
namespace {

// These conversions have no branches, unlike c10's, so they become vector code.

VECTORIZED void from_bfloat16(const uint16_t* source, float* target, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] = std::bit_cast<float>(uint32_t{source[i]} << 16);
}

VECTORIZED void to_bfloat16(const float* source, uint16_t* target, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(source[i]);
    const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    target[i] = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : rounded;
  }
}

// Shifts the bits into place and adjusts the exponent's bias. A subtraction normalizes subnormals.
VECTORIZED void from_float16(const uint16_t* source, float* target, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t half = source[i];
    const uint32_t shifted = (half & 0x7fff) << 13;
    const float tiny = std::bit_cast<float>(shifted + (113U << 23)) - 0x1p-14F;
    const uint32_t usual = shifted + (shifted >= 0x0f800000 ? 224U << 23 : 112U << 23);
    const uint32_t bits = shifted < 0x00800000 ? std::bit_cast<uint32_t>(tiny) : usual;
    target[i] = std::bit_cast<float>(bits | (half & 0x8000) << 16);
  }
}

VECTORIZED void to_float16(const float* source, uint16_t* target, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(source[i]);
    const uint32_t size = bits & 0x7fffffff;
    // Adding 0.5 rounds to a multiple of 2^-24, the step of the subnormals.
    const uint32_t tiny = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000;
    const uint32_t usual = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t huge = size > 0x7f800000 ? 0x7e00 : 0x7c00;
    const uint32_t half = size >= 0x47800000 ? huge : size < 0x38800000 ? tiny : usual;
    target[i] = half | (bits >> 16 & 0x8000);
  }
}

// These use the processor's F16C instructions, and return how many elements they converted.
#ifdef __x86_64__
[[gnu::target("avx,f16c")]] int64_t from_float16_natively(const uint16_t* source, float* target,
                                                          int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + i));
    _mm256_storeu_ps(target + i, _mm256_cvtph_ps(halves));
  }
  return count / 8 * 8;
}

[[gnu::target("avx,f16c")]] int64_t to_float16_natively(const float* source, uint16_t* target,
                                                        int64_t count) {
  for (int64_t i = 0; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(source + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target + i), halves);
  }
  return count / 8 * 8;
}
#endif

int64_t offset_of_row(In tensor, int64_t row) {
  const IntArrayRef sizes = tensor.sizes();
  const IntArrayRef strides = tensor.strides();
  int64_t offset = 0;
  for (size_t dim = sizes.size() - 1; dim-- > 0; row /= sizes[dim]) {
    offset += row % sizes[dim] * strides[dim];
  }
  return offset;
}

}  // namespace

void widen_halves(ScalarType dtype, const void* source, float* target, int64_t count) {
  const auto* halves = static_cast<const uint16_t*>(source);
  if (dtype == at::kBFloat16) return from_bfloat16(halves, target, count);
  int64_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = from_float16_natively(halves, target, count);
#endif
  from_float16(halves + done, target + done, count - done);
}

void narrow_to_halves(ScalarType dtype, const float* source, void* target, int64_t count) {
  auto* halves = static_cast<uint16_t*>(target);
  if (dtype == at::kBFloat16) return to_bfloat16(source, halves, count);
  int64_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = to_float16_natively(source, halves, count);
#endif
  to_float16(source + done, halves + done, count - done);
}

RowReader::RowReader(In tensor) : tensor_(tensor.stride(-1) == 1 ? tensor : tensor.contiguous()) {}

const float* RowReader::read(int64_t row, float* buffer) const {
  const int64_t offset = offset_of_row(tensor_, row);
  if (tensor_.scalar_type() == at::kFloat) return tensor_.const_data_ptr<float>() + offset;
  const auto* source = static_cast<const uint16_t*>(tensor_.const_data_ptr()) + offset;
  widen_halves(tensor_.scalar_type(), source, buffer, tensor_.size(-1));
  return buffer;
}

RowWriter::RowWriter(In result)
    : result_(result),
      dense_(result.is_contiguous() ? result : at::empty(result.sizes(), result.options())) {}

float* RowWriter::destination(int64_t row, float* buffer) const {
  if (dense_.scalar_type() != at::kFloat) return buffer;
  return dense_.data_ptr<float>() + row * dense_.size(-1);
}

void RowWriter::write(int64_t row, const float* values) const {
  if (dense_.scalar_type() == at::kFloat) return;
  auto* target = static_cast<uint16_t*>(dense_.data_ptr()) + row * dense_.size(-1);
  narrow_to_halves(dense_.scalar_type(), values, target, dense_.size(-1));
}

void RowWriter::finish() const {
  if (!dense_.is_same(result_)) result_.copy_(dense_);
}

}  // namespace emu
