// The cube unit's rounding of operands, its integer matmuls and its fractal layout.
#include "emulator/numerics/cube.h"

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vectorized.h"

namespace emu {
namespace {

bool lacks_float32() { return operator_settings().chip.family == Family::k310P; }

bool rounds_to_float16(int8_t math_type) {
  return math_type == ACL_CUBE_USE_FP16 || lacks_float32();
}

// CANN permits HF32 but does not promise it, so the emulator rounds only if NPU_EMU_HF32 asks.
bool rounds_to_hf32(int8_t math_type) {
  return operator_settings().round_to_hf32 &&
         (math_type == ACL_CUBE_USE_HF32 || math_type == ACL_CUBE_ALLOW_FP32_DOWN_PRECISION);
}

// HF32 keeps 11 of the 23 bits of the mantissa.
Tensor round_to_hf32(In tensor) {
  constexpr int32_t kDropped = 1 << 12;
  const Tensor rounded = (tensor.view(at::kInt) + kDropped / 2).bitwise_and_(-kDropped);
  return at::where(tensor.isfinite(), rounded.view(at::kFloat), tensor);
}

// A matmul of int8 rows, already widened to int16, with an int8 weight. Only the weight may be
// strided.
struct Int8Matmul {
  const int16_t* left;
  const int8_t* right;
  int32_t* sums;
  int64_t rows, depth, columns;
  int64_t stride;  // between the weight's columns if it is transposed, or else its rows
};

// Compilers use the dot product instructions for a loop of fixed length, but not under `omp simd`.
template <int64_t kChunk>
[[gnu::always_inline]] inline int32_t sum_chunks(const int16_t* x, const int8_t* weights,
                                                 int64_t& k, int64_t depth) {
  int32_t sum = 0;
  for (; k + kChunk <= depth; k += kChunk) {
    for (int64_t i = 0; i < kChunk; ++i) sum += x[k + i] * int16_t{weights[k + i]};
  }
  return sum;
}

VECTORIZED void sum_down_columns(const Int8Matmul& p, int64_t first, int64_t last) {
  for (int64_t column = first; column < last; ++column) {
    const int8_t* weights = p.right + column * p.stride;
    for (int64_t row = 0; row < p.rows; ++row) {
      const int16_t* x = p.left + row * p.depth;
      int64_t k = 0;
      int32_t sum = sum_chunks<512>(x, weights, k, p.depth);
      sum += sum_chunks<64>(x, weights, k, p.depth);
      p.sums[row * p.columns + column] = sum + sum_chunks<1>(x, weights, k, p.depth);
    }
  }
}

// Processes several of the weight's rows at once, to load and store the sums less often.
template <int64_t kCount>
[[gnu::always_inline]] inline void add_weight_rows(const Int8Matmul& p, int64_t k, int64_t first,
                                                   int64_t last) {
  const int64_t stride = p.stride;
  const int8_t* weights = p.right + k * stride;
  for (int64_t row = 0; row < p.rows; ++row) {
    const int16_t* x = p.left + row * p.depth + k;
    int32_t* sums = p.sums + row * p.columns;
#pragma omp simd
    for (int64_t column = first; column < last; ++column) {
      int32_t sum = sums[column];
#pragma GCC unroll 8
      for (int64_t i = 0; i < kCount; ++i)
        sum += static_cast<int16_t>(x[i] * weights[i * stride + column]);
      sums[column] = sum;
    }
  }
}

VECTORIZED void sum_along_rows(const Int8Matmul& p, int64_t first, int64_t last) {
  constexpr int64_t kRowsPerPass = 8;
  int64_t k = 0;
  for (; k + kRowsPerPass <= p.depth; k += kRowsPerPass)
    add_weight_rows<kRowsPerPass>(p, k, first, last);
  for (; k < p.depth; ++k) add_weight_rows<1>(p, k, first, last);
}

// With few rows, converting the weight to float32 would cost more than the matmul itself.
bool is_skinny_int8_matmul(In left, In right) {
  constexpr int64_t kFewRows = 64;
  constexpr int64_t kDepthThatOverflows = 1 << 17;
  return left.scalar_type() == at::kChar && right.scalar_type() == at::kChar && right.dim() == 2 &&
         left.size(-1) == right.size(0) && right.numel() > 0 &&
         right.size(0) < kDepthThatOverflows && left.numel() <= kFewRows * right.size(0) &&
         (right.stride(0) == 1 || right.stride(1) == 1);
}

Tensor skinny_int8_matmul(In left, In right) {
  constexpr int64_t kPanel = 64;  // columns, a whole number of vectors
  constexpr int64_t kTermsForThread = 1 << 17;
  const int64_t depth = right.size(0);
  const int64_t columns = right.size(1);
  const bool transposed = right.stride(0) == 1;
  const Tensor wide = left.to(at::kShort).contiguous();
  at::DimVector shape(left.sizes());
  shape.back() = columns;
  Tensor sums = at::zeros(shape, at::kInt);
  const Int8Matmul matmul{.left = wide.const_data_ptr<int16_t>(),
                          .right = right.const_data_ptr<int8_t>(),
                          .sums = sums.data_ptr<int32_t>(),
                          .rows = left.numel() / depth,
                          .depth = depth,
                          .columns = columns,
                          .stride = right.stride(transposed ? 1 : 0)};
  const int64_t grain = kTermsForThread / (left.numel() * kPanel + 1) + 1;
  parallel_for((columns + kPanel - 1) / kPanel, grain, [&](int64_t first, int64_t last) {
    (transposed ? sum_down_columns : sum_along_rows)(matmul, first * kPanel,
                                                     std::min(last * kPanel, columns));
  });
  return sums;
}

}  // namespace

bool is_read_exactly(In tensor, int8_t math_type) {
  return tensor.scalar_type() == at::kFloat && !rounds_to_float16(math_type) &&
         !rounds_to_hf32(math_type);
}

Tensor cube_operand(In tensor, int8_t math_type) {
  if (!tensor.defined() || is_read_exactly(tensor, math_type)) return tensor;
  if (tensor.scalar_type() != at::kFloat) return widened(tensor);
  return rounds_to_float16(math_type) ? widened(tensor.to(at::kHalf)) : round_to_hf32(tensor);
}

Tensor cube_matmul(In left, In right) {
  if (is_skinny_int8_matmul(left, right)) return skinny_int8_matmul(left, right);
  const auto is_integer = [](In tensor) {
    return tensor.scalar_type() == at::kChar || tensor.scalar_type() == kInt4;
  };
  const Tensor wide_left = decoded(left);
  const Tensor wide_right = decoded(right);
  if (!is_integer(left) || !is_integer(right)) return wide_left.matmul(wide_right);
  TORCH_CHECK(wide_left.size(-1) == wide_right.size(-2), "a matrix of ", wide_left.sizes(),
              " cannot be multiplied by one of ", wide_right.sizes());
  constexpr int64_t kExactTerms = 1024;  // their sum fits the 24 bits of a float32
  Tensor sum;
  for (int64_t start = 0; start == 0 || start < wide_left.size(-1); start += kExactTerms) {
    const Tensor part = wide_left.slice(-1, start, start + kExactTerms)
                            .matmul(wide_right.slice(-2, start, start + kExactTerms))
                            .to(at::kInt);
    sum = sum.defined() ? sum.add_(part) : part;
  }
  return sum;
}

Tensor from_fractal(In tensor) {
  if (tensor.numel() == 0) return tensor;
  if (!tensor.is_contiguous() && tensor.mT().is_contiguous()) return from_fractal(tensor.mT()).mT();
  const int64_t width = 32 / static_cast<int64_t>(tensor.itemsize());
  const int64_t rows = tensor.size(-2);
  const int64_t strips = (tensor.size(-1) + width - 1) / width;
  const int64_t strip = (rows + 15) / 16 * 16 * width;
  const int64_t count = tensor.numel() / rows / tensor.size(-1);
  const Tensor bytes = tensor.itemsize() == 1 ? tensor.view(at::kByte) : tensor;
  return bytes.as_strided({count, rows, strips, width}, {strips * strip, width, strip, 1})
      .flatten(2)
      .narrow(2, 0, tensor.size(-1))
      .reshape(tensor.sizes())
      .view(tensor.scalar_type());
}

}  // namespace emu
