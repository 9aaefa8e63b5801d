// Plain matmuls. ATen's 16-bit ones are slow on most CPUs, so these widen to float32, as the cube
// unit does.
#include "abi/aclnn/matmul.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vector_math.h"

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
    at::cpu::bmm_out(result, wide_left, cube_operand(right, math_type));
  } else if (suits_columns(result, wide_left, right)) {
    multiply_by_columns(result, wide_left, right);
  } else if (left.size(0) <= kFewRows && right.numel() > 0 && right.scalar_type() != at::kFloat) {
    multiply_by_panels(result, wide_left, right);
  } else {
    at::cpu::mm_out(result, wide_left, cube_operand(right, math_type));
  }
  return result;
}

bool all_float32(In left, In right, In out, int8_t math_type) {
  return is_read_exactly(left, math_type) && is_read_exactly(right, math_type) &&
         out.scalar_type() == at::kFloat;
}

void multiply(In left, In right, Out out, int8_t math_type) {
  if (all_float32(left, right, out, math_type)) {
    left.dim() == 3 ? at::cpu::bmm_out(out, left, right) : at::cpu::mm_out(out, left, right);
    return;
  }
  out.copy_(matmul_in_float32(left, right, out, math_type));
}

void multiply_add(In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out,
                  int8_t math_type) {
  if (all_float32(left, right, out, math_type) && self.scalar_type() == at::kFloat) {
    left.dim() == 3 ? at::cpu::baddbmm_out(out, self, left, right, beta, alpha)
                    : at::cpu::addmm_out(out, self, left, right, beta, alpha);
    return;
  }
  const Tensor result = matmul_in_float32(left, right, out, math_type);
  if (!alpha.equal(1)) result.mul_(alpha);
  if (!beta.equal(0)) result.add_(widened(self), beta);
  out.copy_(result);
}

}  // namespace

KERNEL(Mm, multiply);
KERNEL(BatchMatMul, multiply);
KERNEL(Addmm, multiply_add);
KERNEL(Baddbmm, multiply_add);

KERNEL(Matmul, [](In left, In right, Out out, int8_t math_type) {
  if (left.dim() >= 2 && right.dim() == 2 && out.is_contiguous()) {
    Tensor rows = out.flatten(0, -2);
    return multiply(left.flatten(0, -2), right, rows, math_type);
  }
  store(out, at::matmul(cube_operand(left, math_type), cube_operand(right, math_type)));
});

KERNEL(MatmulWeightNz, [](In left, In right, Out out, int8_t math_type) {
  multiply(left, from_fractal(right), out, math_type);
});
KERNEL(AddmmWeightNz, [](In self, In left, In right, const Scalar& beta, const Scalar& alpha,
                         Out out, int8_t math_type) {
  multiply_add(self, left, from_fractal(right), beta, alpha, out, math_type);
});
KERNEL(InplaceAddmm,
       [](Out self, In left, In right, const Scalar& beta, const Scalar& alpha, int8_t math_type) {
         multiply_add(self, left, right, beta, alpha, self, math_type);
       });
KERNEL(Addbmm, [](In self, In left, In right, const Scalar& beta, const Scalar& alpha, Out out,
                  int8_t math_type) {
  store(out, at::addbmm(widened(self), cube_operand(left, math_type),
                        cube_operand(right, math_type), beta, alpha));
});
KERNEL(Addmv, [](In self, In matrix, In vector, const Scalar& alpha, const Scalar& beta, Out out,
                 int8_t math_type) {
  store(out, at::addmv(widened(self), cube_operand(matrix, math_type),
                       cube_operand(vector, math_type), beta, alpha));
});
KERNEL(Mv, [](In matrix, In vector, Out out, int8_t math_type) {
  store(out, at::mv(cube_operand(matrix, math_type), cube_operand(vector, math_type)));
});
KERNEL(Dot, [](In left, In right, Out out) { store(out, at::dot(widened(left), widened(right))); });
KERNEL(Addr, [](In self, In column, In row, const std::optional<Scalar>& beta,
                const std::optional<Scalar>& alpha, Out out) {
  store(out, at::addr(self, column, row, beta.value_or(1), alpha.value_or(1)));
});
IN_PLACE(Addr);

}  // namespace emu
