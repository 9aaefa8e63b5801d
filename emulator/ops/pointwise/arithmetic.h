// What the kernels of binary, comparison and foreach entries share: CANN's conversions of operands
// and scalars, and the four basic operations.
#pragma once

#include <ATen/OpMathType.h>
#include <ATen/ScalarOps.h>
#include <c10/core/DynamicCast.h>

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

// Converts a scalar to a 0-d tensor as CANN does, with no check of its range: integers wrap, and
// floats may become infinite.
inline Tensor scalar_tensor_of(ScalarType dtype, const Scalar& scalar) {
  Tensor tensor = at::detail::empty_cpu({}, dtype);
  void* data = tensor.mutable_data_ptr();
  if (scalar.isFloatingPoint()) {
    c10::cast_and_store(dtype, data, scalar.toDouble());
  } else if (scalar.isComplex()) {
    c10::cast_and_store(dtype, data, scalar.toComplexDouble());
  } else if (scalar.type() == at::kUInt64) {
    c10::cast_and_store(dtype, data, scalar.toUInt64());
  } else {
    c10::cast_and_store(dtype, data, scalar.toLong());
  }
  return tensor;
}

// The value that a scalar has after that conversion.
inline Scalar rounded_to(ScalarType dtype, const Scalar& scalar) {
  if (dtype == at::kFloat && !scalar.isComplex()) return static_cast<float>(scalar.toDouble());
  return scalar_tensor_of(dtype, scalar).item();
}

// Many entries round a scalar to float16 for a float16 tensor, but keep it in float32 for a
// bfloat16 one.
inline Scalar rounded_if_half(In tensor, const Scalar& scalar) {
  return rounded_to(tensor.scalar_type() == at::kBFloat16 ? at::kFloat : tensor.scalar_type(),
                    scalar);
}

// Like rounded_if_half(), for the entries that keep float32 on the 950.
inline Scalar rounded_if_half_before_950(In tensor, const Scalar& scalar) {
  return is_950() ? rounded_to(at::toOpMathType(tensor.scalar_type()), scalar)
                  : rounded_if_half(tensor, scalar);
}

// CANN's promotion of two tensors. Unlike PyTorch's, it does not treat a 0-d tensor as a scalar.
inline ScalarType common_dtype(In self, In other) {
  return c10::promoteTypes(self.scalar_type(), other.scalar_type());
}

// PyTorch's promotion with a scalar, which most entries follow on the 950.
inline ScalarType dtype_with_scalar(In tensor, const Scalar& scalar) {
  const ScalarType dtype = tensor.scalar_type();
  if (c10::isComplexType(dtype)) return dtype;
  if (scalar.isComplex()) return dtype == at::kDouble ? at::kComplexDouble : at::kComplexFloat;
  if (c10::isFloatingType(dtype)) return dtype;
  if (scalar.isFloatingPoint()) return at::kFloat;
  return dtype == at::kBool ? scalar.type() : dtype;
}

// Before the 950, some entries promote with a scalar as they would with a tensor of its dtype.
inline ScalarType dtype_with_wide_scalar(In tensor, const Scalar& scalar) {
  return is_950() ? dtype_with_scalar(tensor, scalar)
                  : c10::promoteTypes(tensor.scalar_type(), scalar.type());
}

// Calls compute(result) with a tensor of that dtype, and casts the result to the output's dtype.
inline void compute_as(ScalarType dtype, Out out, const auto& compute) {
  if (out.scalar_type() == dtype) return void(compute(out));
  Tensor result = temporary(out.sizes(), dtype);
  compute(result);
  out.copy_(result);
}

// Casts both operands to the dtype, calls compute(result, self, other), and casts the result.
inline void compute_in(ScalarType dtype, Out out, In self, In other, const auto& compute) {
  if (out.scalar_type() == dtype && self.scalar_type() == dtype && other.scalar_type() == dtype)
    return void(compute(out, self, other));
  compute_as(dtype, out,
             [&](Out result) { compute(result, converted(self, dtype), converted(other, dtype)); });
}

inline void compute_in(ScalarType dtype, Out out, In self, const Scalar& other,
                       const auto& compute) {
  compute_in(dtype, out, self, scalar_tensor_of(dtype, other), compute);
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

// Adds value * (first / second), and rounds each of the three steps to the operands' dtype.
inline void add_quotient_in_steps(Out out, In self, In first, In second, const Scalar& value) {
  at::cpu::add_out(out, self, first.div(second).mul_(value));
}

}  // namespace emu
