// Plain matmuls. ATen's 16-bit ones are slow on most CPUs, so these widen to float32, as the cube
// unit does.
#include "abi/aclnn/matmul.h"

#include <cfloat>
#include <cmath>

#include "emulator/numerics/cube.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vector_math.h"
#include "emulator/opapi/validate.h"

namespace emu {
namespace {

// With few rows the time goes into reading the right operand, so each thread widens a panel that
// fits its cache and uses it at once.
void multiply_by_panels(Out result, In left, In right) {
  constexpr int64_t kPanelElements = 1 << 16;
  const int64_t width = std::max<int64_t>(16, kPanelElements / right.size(0) / 16 * 16);
  const int64_t columns = right.size(1);
  parallel_for((columns + width - 1) / width, 1, [&](int64_t first, int64_t last) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    for (int64_t start = first * width; start < std::min(last * width, columns); start += width) {
      const int64_t count = std::min(width, columns - start);
      Tensor part = result.narrow(1, start, count);
      at::cpu::mm_out(part, left, widened(right.narrow(1, start, count)));
    }
  });
}

// With even fewer rows, each column is widened just before it is used. Both operands must be
// contiguous along K.
void multiply_by_columns(Out result, In left, In right) {
  const int64_t rows = left.size(0);
  const int64_t depth = right.size(0);
  const int64_t columns = right.size(1);
  const auto* x = left.const_data_ptr<float>();
  const auto* weights = static_cast<const uint16_t*>(right.const_data_ptr());
  auto* sums = result.data_ptr<float>();
  const ScalarType dtype = right.scalar_type();
  const std::array steps{right.stride(1), result.stride(0), result.stride(1)};
  for_each_row<1>(columns, depth, [&](int64_t column, const auto& buffers) {
    widen_halves(dtype, weights + column * steps[0], buffers[0], depth);
    // Prefetch a later column, so that loading overlaps with the dot products.
    const uint16_t* next = weights + std::min(column + 2, columns - 1) * steps[0];
    for (int64_t k = 0; k < std::min<int64_t>(depth, 2048); k += 32) __builtin_prefetch(next + k);
    for (int64_t row = 0; row < rows; ++row) {
      sums[row * steps[1] + column * steps[2]] = dot(x + row * depth, buffers[0], depth);
    }
  });
}

bool suits_columns(In result, In left, In right) {
  constexpr int64_t kMaxRows = 4;
  return left.size(0) <= kMaxRows && left.is_contiguous() && right.stride(0) == 1 &&
         (right.scalar_type() == at::kHalf || right.scalar_type() == at::kBFloat16) &&
         left.size(1) == right.size(0) &&
         result.sizes() == IntArrayRef{left.size(0), right.size(1)};
}

Tensor matmul_in_float32(In left, In right, In out, int8_t math_type) {
  constexpr int64_t kFewRows = 32;
  Tensor result = temporary_like(out, at::kFloat);
  const Tensor wide_left = cube_operand(left, math_type);
  if (left.dim() == 3) {
    at::cpu::bmm_out(result, wide_left.expand({out.size(0), -1, -1}),
                     cube_operand(right, math_type).expand({out.size(0), -1, -1}));
  } else if (suits_columns(result, wide_left, right)) {
    multiply_by_columns(result, wide_left, right);
  } else if (left.size(0) <= kFewRows && right.numel() > 0 && right.scalar_type() != at::kFloat) {
    multiply_by_panels(result, wide_left, right);
  } else {
    at::cpu::mm_out(result, wide_left, cube_operand(right, math_type));
  }
  return result;
}

// Whether ATen's float32 kernel can compute the call as it is.
bool is_plain_float32(In left, In right, In out, int8_t math_type) {
  return is_read_exactly(left, math_type) && is_read_exactly(right, math_type) &&
         out.scalar_type() == at::kFloat && (left.dim() == 2 || left.size(0) == right.size(0));
}

bool is_chip(Family family) { return operator_settings().chip.family == family; }

bool is_a2_or_a3() { return !is_chip(Family::k950) && !is_chip(Family::k310P); }

// The entries take a factor within float32's epsilon of 0 for exactly 0.
bool counts_as_zero(const Scalar& factor) { return std::abs(factor.toDouble()) <= FLT_EPSILON; }

// Returns the dtype in which the cube unit stores its sums.
ScalarType product_dtype(In left, In right, In out, int8_t math_type) {
  const ScalarType common = at::promote_types(left.scalar_type(), right.scalar_type());
  const bool wide_out = out.scalar_type() == at::kFloat;
  if (is_chip(Family::k310P)) return wide_out ? at::kFloat : at::kHalf;
  if (common == at::kFloat) return math_type == ACL_CUBE_USE_FP16 ? at::kHalf : at::kFloat;
  return wide_out ? at::kFloat : common;
}

// Rounds float32 values to a narrower dtype, in place.
void round_to(ScalarType dtype, In values) {
  if (dtype != at::kFloat) values.copy_(converted(values, dtype));
}

void multiply(In left, In right, Out out, int8_t math_type) {
  if (out.numel() == 0) return;
  if (is_plain_float32(left, right, out, math_type)) {
    left.dim() == 3 ? at::cpu::bmm_out(out, left, right) : at::cpu::mm_out(out, left, right);
    return;
  }
  const Tensor product = matmul_in_float32(left, right, out, math_type);
  const ScalarType stored = product_dtype(left, right, out, math_type);
  if (stored != out.scalar_type()) round_to(stored, product);
  out.copy_(product);
}

// Computes beta * self + alpha * (left @ right) as the card does, with one kernel for each step.
// The product is rounded to `stored`, and beta * self to the dtype of self.
void multiply_then_add(In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out,
                       int8_t math_type, ScalarType stored) {
  const bool ignores_self = counts_as_zero(beta);
  if (is_plain_float32(left, right, out, math_type) && self.scalar_type() == at::kFloat &&
      !alpha.equal(0)) {
    const Scalar factor = ignores_self ? Scalar(0) : beta;
    left.dim() == 3 ? at::cpu::baddbmm_out(out, self, left, right, factor, alpha)
                    : at::cpu::addmm_out(out, self, left, right, factor, alpha);
    return;
  }
  const Tensor result = matmul_in_float32(left, right, out, math_type);
  round_to(stored, result);
  if (!alpha.equal(1)) result.mul_(alpha);
  if (!ignores_self) {
    const bool widens_self =
        out.scalar_type() == at::kFloat || (math_type == ACL_CUBE_USE_FP32_ADD && is_a2_or_a3());
    result.add_(widened(beta.equal(1) ? self : (widens_self ? widened(self) : self) * beta));
  }
  out.copy_(result);
}

// The cube unit itself adds a row of biases to its float32 sums.
bool is_bias(In self, In right, const Scalar& beta, const Scalar& alpha) {
  return beta.equal(1) && alpha.equal(1) && self.dim() > 0 && self.numel() == self.size(-1) &&
         self.numel() == right.size(-1);
}

void add_matmul(In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out,
                int8_t math_type) {
  if (out.numel() == 0) return;
  if (left.size(1) == 0 || counts_as_zero(alpha)) {
    out.copy_(self * beta);  // A NaN in self remains even if beta is 0.
    return;
  }
  const bool keeps_float32 = (math_type == ACL_CUBE_USE_FP32_ADD && !is_chip(Family::k310P)) ||
                             (is_a2_or_a3() && !counts_as_zero(beta) &&
                              (math_type == ACL_CUBE_KEEP_DTYPE || math_type == ACL_CUBE_USE_HF32));
  multiply_then_add(self, left, right, beta, alpha, out, math_type,
                    keeps_float32 || is_bias(self, right, beta, alpha)
                        ? at::kFloat
                        : product_dtype(left, right, out, math_type));
}

void add_batched_matmul(In self, In left, In right, const Scalar& beta, const Scalar& alpha,
                        Out out, int8_t math_type) {
  if (out.numel() == 0) return;
  const bool keeps_float32 =
      is_a2_or_a3() && (math_type == ACL_CUBE_KEEP_DTYPE || math_type == ACL_CUBE_USE_FP32_ADD);
  multiply_then_add(self, left, right, beta, alpha, out, math_type,
                    keeps_float32 ? at::kFloat : product_dtype(left, right, out, math_type));
}

// Each batch's product is rounded before the batches are summed, and so is their sum.
void add_summed_matmul(In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out,
                       int8_t math_type) {
  const bool exact_zero = operator_settings().cann_release > 8.5;
  const auto is_zero = [&](const Scalar& factor) {
    return exact_zero ? factor.equal(0) : counts_as_zero(factor);
  };
  Tensor sum = at::zeros(out.sizes(), at::kFloat);
  if (!is_zero(alpha)) {
    const ScalarType stored = product_dtype(left, right, out, math_type);
    const Tensor products = cube_operand(left, math_type).matmul(cube_operand(right, math_type));
    const bool adds_bias = products.size(0) == 1 && is_bias(self, right, beta, alpha);
    if (!adds_bias) round_to(stored, products);
    sum = products.sum(0);
    if (!adds_bias) round_to(stored, sum);
    sum.mul_(alpha);
  }
  if (!is_zero(beta)) sum.add_((self.scalar_type() == at::kHalf ? self : widened(self)) * beta);
  store(out, sum);
}

// Multiplies in the dtype that the tensor and the scalar have in common. Unlike in PyTorch, a
// float64 scalar makes that float64.
Tensor promoted_product(In values, const Scalar& factor) {
  if (factor.equal(1)) return values;
  const ScalarType common = at::promote_types(values.scalar_type(), factor.type());
  return values.to(common) * at::scalar_tensor(factor, common);
}

void add_matrix_vector(In self, In matrix, In vector, const Scalar& alpha, const Scalar& beta,
                       Out out, int8_t math_type) {
  if (matrix.numel() == 0 || counts_as_zero(alpha)) {
    out.copy_(promoted_product(self, beta));
    return;
  }
  const ScalarType common = at::promote_types(matrix.scalar_type(), vector.scalar_type());
  const Tensor left = matrix.to(common);
  const Tensor right = vector.to(common);
  const bool uses_cube = at::isFloatingType(common) && common != at::kDouble;
  const Tensor sums = uses_cube ? cube_operand(left, math_type).mv(cube_operand(right, math_type))
                                : (left * right).sum(1);
  const Tensor product = promoted_product(sums.to(common), alpha);
  out.copy_(counts_as_zero(beta) ? product : product + promoted_product(self.reshape(-1), beta));
}

// Before the 950, each step and both scalars are rounded to the operands' common dtype.
void add_outer_product(In self, In column, In row, const std::optional<Scalar>& beta,
                       const std::optional<Scalar>& alpha, Out out) {
  if (column.numel() == 0 || row.numel() == 0) return;
  const ScalarType common = at::promote_types(
      self.scalar_type(), at::promote_types(column.scalar_type(), row.scalar_type()));
  const auto operand = [&](In tensor) {
    return is_chip(Family::k950) ? widened(tensor.to(common)) : tensor.to(common);
  };
  const auto factor = [&](const std::optional<Scalar>& given) {
    const Scalar value = given.value_or(1);
    return operand(at::scalar_tensor(value, value.type()));
  };
  const Tensor product = operand(column).outer(operand(row)) * factor(alpha);
  const bool ignores_self = beta && beta->toDouble() == 0;
  store(out, ignores_self ? product : product + operand(self) * factor(beta));
}

}  // namespace

KERNEL(Mm, multiply);
KERNEL(BatchMatMul, multiply);
KERNEL(Addmm, add_matmul);
KERNEL(Baddbmm, add_batched_matmul);
KERNEL(Addbmm, add_summed_matmul);
KERNEL(Addmv, add_matrix_vector);
KERNEL(Addr, add_outer_product);
IN_PLACE(Addr);

// The output may have any shape with the right number of elements.
KERNEL(Matmul, [](In left, In right, Out out, int8_t math_type) {
  if (left.numel() == 0 || right.numel() == 0) return void(out.zero_());
  if (left.dim() >= 2 && right.dim() == 2 && out.is_contiguous()) {
    Tensor rows = out.view({-1, right.size(1)});
    return multiply(left.flatten(0, -2), right, rows, math_type);
  }
  // Two vectors are multiplied on the vector unit, which has no use for cubeMathType.
  const Tensor product = left.dim() == 1 && right.dim() == 1
                             ? widened(left).dot(widened(right))
                             : cube_operand(left, math_type).matmul(cube_operand(right, math_type));
  store(out, product.reshape(out.sizes()));
});

KERNEL(MatmulWeightNz, [](In left, In right, Out out, int8_t math_type) {
  multiply(left, from_fractal(right), out, math_type);
});
KERNEL(AddmmWeightNz, [](In self, In left, In right, const Scalar& beta, const Scalar& alpha,
                         Out out, int8_t math_type) {
  if (out.numel() == 0) return;
  if (left.size(1) == 0) return void(out.copy_(self * beta));
  multiply_then_add(
      self.scalar_type() == at::kHalf ? self : widened(self), left, from_fractal(right), beta,
      alpha, out, math_type,
      is_bias(self, right, beta, alpha) ? at::kFloat : product_dtype(left, right, out, math_type));
});
KERNEL(InplaceAddmm,
       [](Out self, In left, In right, const Scalar& beta, const Scalar& alpha, int8_t math_type) {
         add_matmul(self, left, right, beta, alpha, self, math_type);
       });
KERNEL(Mv, [](In matrix, In vector, Out out, int8_t math_type) {
  store(out, at::mv(cube_operand(matrix, math_type), cube_operand(vector, math_type)));
});
KERNEL(Dot, [](In left, In right, Out out) { store(out, at::dot(widened(left), widened(right))); });

}  // namespace emu
