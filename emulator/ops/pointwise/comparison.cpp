// Comparisons, and logical and bitwise operators.
#include "abi/aclnn/pointwise.h"
#include "emulator/ops/pointwise/arithmetic.h"

// `scalar_dtype` is the function that promotes the tensor with the scalar.
#define COMPARISON(name, scalar_dtype, compare)                            \
  KERNEL(name##Tensor, [](In self, In other, Out out) {                    \
    compare_in(comparison_dtype(self, other), out, self, other, compare);  \
  });                                                                      \
  KERNEL(name##Scalar, [](In self, const Scalar& other, Out out) {         \
    const ScalarType dtype = scalar_dtype(self, other);                    \
    compare_in(dtype, out, self, scalar_tensor_of(dtype, other), compare); \
  });                                                                      \
  IN_PLACE(name##Tensor);                                                  \
  IN_PLACE(name##Scalar)

#define BITWISE(name, function)                                                              \
  KERNEL(name##Tensor, [](In self, In other, Out out) {                                      \
    combine_bits(common_dtype(self, other), out, self, other, at::cpu::function##_out);      \
  });                                                                                        \
  KERNEL(name##Scalar, [](In self, const Scalar& other, Out out) {                           \
    const ScalarType dtype = bitwise_dtype(self, other, out);                                \
    combine_bits(dtype, out, self, scalar_tensor_of(dtype, other), at::cpu::function##_out); \
  })

namespace emu {
namespace {

using Operation = Tensor& (*)(Out, In, In);

// ATen has few kernels for uint16, uint32 and uint64, so they are computed as int64.
bool is_wide_unsigned(ScalarType dtype) {
  return dtype == at::kUInt16 || dtype == at::kUInt32 || dtype == at::kUInt64;
}

ScalarType comparison_dtype(In self, In other) {
  return is_950() ? at::result_type(self, other) : common_dtype(self, other);
}

// Before the 950, an integer tensor is compared with a float for equality in float64.
ScalarType equality_dtype(In self, const Scalar& other) {
  const bool widens = !self.is_complex() &&
                      (other.isComplex() || (other.isFloatingPoint() && !self.is_floating_point()));
  return widens ? dtype_with_wide_scalar(self, other) : dtype_with_scalar(self, other);
}

// Before the 950, an integer scalar does not wrap to the tensor's dtype.
ScalarType less_dtype(In self, const Scalar& other) {
  if (self.is_floating_point()) return self.scalar_type();
  return other.isFloatingPoint() ? at::kFloat : dtype_with_wide_scalar(self, other);
}

// Before the 950, a float is compared in float64 unless the tensor's dtype holds it to within
// 2^-23.
ScalarType greater_dtype(In self, const Scalar& other) {
  const bool is_held =
      self.is_floating_point() &&
      std::abs(rounded_to(self.scalar_type(), other).toDouble() - other.toDouble()) <= 0x1p-23;
  return is_held ? self.scalar_type() : dtype_with_wide_scalar(self, other);
}

void compare_in(ScalarType dtype, Out out, In self, In other, Operation compare) {
  // Flipping the highest bit orders uint64 like int64.
  const auto comparable = [&](In operand) {
    const Tensor cast = converted(operand, dtype);
    return is_wide_unsigned(dtype) ? cast.to(at::kLong).bitwise_xor_(INT64_MIN) : cast;
  };
  compute_as(at::kBool, out,
             [&](Out result) { compare(result, comparable(self), comparable(other)); });
}

// The AI CPU takes two float64 values as equal if they differ by at most 1e-9 of the larger. So an
// infinity equals every finite number, but not itself.
Tensor are_nearly_equal(In self, In other) {
  return (self - other).abs_().le(at::maximum(self.abs(), other.abs()).mul_(1e-9));
}

// The 950 has an exact kernel for equality, but not for inequality.
Tensor& test_equal(Out out, In self, In other) {
  if (self.scalar_type() != at::kDouble || is_950()) return at::cpu::eq_out(out, self, other);
  out.copy_(are_nearly_equal(self, other));
  return out;
}

Tensor& test_unequal(Out out, In self, In other) {
  return self.scalar_type() == at::kDouble
             ? at::cpu::logical_not_out(out, are_nearly_equal(self, other))
             : at::cpu::ne_out(out, self, other);
}

// The wider dtype that CANN promotes to before the 950 shows only in an output that is wider too.
ScalarType bitwise_dtype(In self, const Scalar& other, In out) {
  return out.dtype() == self.dtype() ? dtype_with_scalar(self, other)
                                     : dtype_with_wide_scalar(self, other);
}

void combine_bits(ScalarType dtype, Out out, In self, In other, Operation combine) {
  compute_in(dtype, out, self, other, [&](Out result, In a, In b) {
    compute_in(is_wide_unsigned(dtype) ? at::kLong : dtype, result, a, b, combine);
  });
}

// A shift's count is clamped to the range from 0 to one less than the dtype's width.
Tensor clamped_count(In count) {
  const auto most = static_cast<int64_t>(8 * count.itemsize() - 1);
  const Tensor wide = converted(count, at::kLong);
  return (count.scalar_type() == at::kUInt64 ? wide.masked_fill(wide < 0, most) : wide)
      .clamp(0, most);
}

void shift_bits_left(Out out, In self, In count) {
  compute_in(at::kLong, out, self, clamped_count(count),
             [](Out result, In a, In b) { at::cpu::bitwise_left_shift_out(result, a, b); });
}

void shift_bits_right(Out out, In self, In count) {
  const Tensor steps = clamped_count(count);
  Tensor result = at::bitwise_right_shift(converted(self, at::kLong).expand_as(out), steps);
  if (self.scalar_type() == at::kUInt64)  // The copies of the highest bit are cleared.
    result.bitwise_and_(at::bitwise_left_shift(-2, 63 - steps).bitwise_not_());
  out.copy_(result);
}

}  // namespace

COMPARISON(Eq, equality_dtype, test_equal);
COMPARISON(Ne, equality_dtype, test_unequal);
COMPARISON(Lt, less_dtype, at::cpu::lt_out);
COMPARISON(Le, less_dtype, at::cpu::le_out);
COMPARISON(Gt, greater_dtype, at::cpu::gt_out);
COMPARISON(Ge, greater_dtype, at::cpu::ge_out);

KERNEL(Equal, [](In self, In other, Out out) {
  const ScalarType dtype = common_dtype(self, other);
  out.fill_(at::equal(converted(self, dtype), converted(other, dtype)));
});
KERNEL(IsClose, [](In self, In other, double rtol, double atol, bool equal_nan, Out out) {
  store(out,
        at::isclose(self, other, static_cast<float>(rtol), static_cast<float>(atol), equal_nan));
});

KERNEL(LogicalAnd, [](In self, In other, Out out) {
  compare_in(at::kBool, out, self, other, at::cpu::logical_and_out);
});
KERNEL(LogicalOr, [](In self, In other, Out out) {
  compare_in(at::kBool, out, self, other, at::cpu::logical_or_out);
});
KERNEL(LogicalXor, [](In self, In other, Out out) {
  compare_in(at::kBool, out, self, other, at::cpu::logical_xor_out);
});

BITWISE(BitwiseAnd, bitwise_and);
BITWISE(BitwiseOr, bitwise_or);
BITWISE(BitwiseXor, bitwise_xor);

KERNEL(LeftShift, [](In self, In count, Out out) {
  compute_in(common_dtype(self, count), out, self, count, shift_bits_left);
});
KERNEL(LeftShifts, [](In self, const Scalar& count, Out out) {
  compute_in(is_wide_unsigned(self.scalar_type()) ? self.scalar_type() : at::kLong, out, self,
             count, shift_bits_left);
});
KERNEL(RightShift, [](In self, In count, Out out) {
  compute_in(common_dtype(self, count), out, self, count, shift_bits_right);
});

IN_PLACE(LogicalAnd);
IN_PLACE(LogicalOr);
IN_PLACE(BitwiseAndScalar);
IN_PLACE(BitwiseAndTensor);
IN_PLACE(BitwiseXorScalar);
IN_PLACE(BitwiseXorTensor);

}  // namespace emu
