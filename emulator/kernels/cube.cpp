#include "emulator/kernels/cube.h"

#include "emulator/kernels/narrow_numbers.h"
#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"

namespace emu {
namespace {

bool lacks_float32() { return operator_settings().chip.family == Family::k310P; }

bool rounds_to_float16(int8_t math_type) {
  return math_type == ACL_CUBE_USE_FP16 || lacks_float32();
}

// HF32 is a permission, not an order, so it is honoured only on request.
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

}  // namespace

void check_cube(Word operand, Word math_type) {
  const auto type = aclnn::from_word<int8_t>(math_type);
  refuse_unless(type >= ACL_CUBE_KEEP_DTYPE && type <= ACL_CUBE_USE_FP32_ADD, "cubeMathType is ",
                +type);
  if (!lacks_float32()) return;
  const bool narrows = type == ACL_CUBE_ALLOW_FP32_DOWN_PRECISION || type == ACL_CUBE_USE_FP16;
  refuse_unless(
      type != ACL_CUBE_USE_HF32 &&
          (narrows || aclnn::from_word<const aclTensor*>(operand)->view.dtype != ACL_FLOAT),
      operator_settings().chip.name, " multiplies only in float16, which cubeMathType ", +type,
      " rules out");
}

bool is_read_exactly(In tensor, int8_t math_type) {
  return tensor.scalar_type() == at::kFloat && !rounds_to_float16(math_type) &&
         !rounds_to_hf32(math_type);
}

Tensor cube_operand(In tensor, int8_t math_type) {
  if (!tensor.defined() || is_read_exactly(tensor, math_type)) return tensor;
  if (tensor.scalar_type() != at::kFloat) return widened(tensor);
  return rounds_to_float16(math_type) ? widened(tensor.to(at::kHalf)) : round_to_hf32(tensor);
}

Tensor cube_product(In left, In right) {
  const auto is_integer = [](In tensor) {
    return tensor.scalar_type() == at::kChar || tensor.scalar_type() == kInt4;
  };
  const Tensor wide_left = decoded(left);
  const Tensor wide_right = decoded(right);
  if (!is_integer(left) || !is_integer(right)) return wide_left.matmul(wide_right);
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
  const int64_t width = tensor.itemsize() == 1 ? 32 : 16;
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
