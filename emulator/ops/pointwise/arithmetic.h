// Addition, subtraction, multiplication and division, shared by the plain and the foreach entries.
#pragma once

#include <functional>

#include "emulator/opapi/kernel.h"

namespace emu {

// For few elements, setting up a TensorIterator takes longer than a plain loop. Returns whether the
// loop handled the call.
inline bool try_small_loop(Out out, In self, In other, const auto& operation) {
  constexpr int64_t kFew = 2048;
  const int64_t count = out.numel();
  const auto is_plain = [&](In tensor) {
    return tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
           tensor.sizes() == out.sizes();
  };
  if (count > kFew || !is_plain(out) || !is_plain(self) || !is_plain(other)) return false;
  const auto* first = static_cast<const float*>(self.const_data_ptr());
  const auto* second = static_cast<const float*>(other.const_data_ptr());
  auto* result = static_cast<float*>(out.mutable_data_ptr());
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) result[i] = operation(first[i], second[i]);
  return true;
}

inline bool is_950() { return operator_settings().chip.family == Family::k950; }

// Rounds a scalar as an entry does that converts it to a tensor of that dtype, if the dtype is a
// 16-bit float.
inline Scalar rounded_to(ScalarType dtype, const Scalar& scalar) {
  if (scalar.isComplex() || (dtype != at::kHalf && dtype != at::kBFloat16)) return scalar;
  const auto value = static_cast<float>(scalar.toDouble());
  return dtype == at::kHalf ? Scalar(c10::Half(value)) : Scalar(c10::BFloat16(value));
}

// Many entries round a scalar to float16 for a float16 tensor, but keep it in float32 for a
// bfloat16 one.
inline Scalar rounded_if_half(In tensor, const Scalar& scalar) {
  return tensor.scalar_type() == at::kHalf ? rounded_to(at::kHalf, scalar) : scalar;
}

// Like rounded_if_half(), for the entries that keep float32 on the 950.
inline Scalar rounded_if_half_before_950(In tensor, const Scalar& scalar) {
  return is_950() ? scalar : rounded_if_half(tensor, scalar);
}

inline bool is_one(const Scalar& alpha) { return !alpha.isBoolean() && alpha.equal(1); }

// ATen would round alpha, and sometimes alpha * other, to a 16-bit dtype. Returns whether this
// handled the call.
inline bool try_add_in_float32(Out out, In self, In other, const Scalar& alpha, int sign) {
  if (!c10::isReducedFloatingType(out.scalar_type()) || alpha.isBoolean() || alpha.equal(1))
    return false;
  out.copy_(widened(self).add(widened(other), sign * alpha.toDouble()));
  return true;
}

inline void add_scaled(Out out, In self, In other, const Scalar& alpha) {
  if (is_one(alpha) && try_small_loop(out, self, other, std::plus())) return;
  if (!try_add_in_float32(out, self, other, alpha, 1)) at::cpu::add_out(out, self, other, alpha);
}

inline void subtract_scaled(Out out, In self, In other, const Scalar& alpha) {
  if (is_one(alpha) && try_small_loop(out, self, other, std::minus())) return;
  if (!try_add_in_float32(out, self, other, alpha, -1)) at::cpu::sub_out(out, self, other, alpha);
}

inline void multiply(Out out, In self, In other) {
  if (!try_small_loop(out, self, other, std::multiplies())) at::cpu::mul_out(out, self, other);
}

inline void divide(Out out, In self, In other) {
  if (!try_small_loop(out, self, other, std::divides())) at::cpu::div_out(out, self, other);
}

}  // namespace emu
