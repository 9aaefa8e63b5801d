// Picks the order of dequantizing and multiplying that the card uses for each kind of operand.
#include "emulator/numerics/dequantizing_matmul.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"

namespace emu {
namespace {

Tensor dequantized(In operand, In scale, int64_t k_dim, int64_t block) {
  if (is_mx(scale) && scale.dim() == 3) return mx_dequantized(operand, scale, k_dim);
  Tensor values = decoded(operand);
  if (!scale.defined()) return values;
  if (is_mx(scale)) {
    return values * expand_groups(decoded(scale), k_dim, values.size(k_dim), kMxGroup);
  }
  return values *
         expand_blocks(scale, values.size(0), values.size(1), k_dim == -1 ? 1 : block, block);
}

// The card splits x into two int4 parts, which add up to x - 8. The caller's bias compensates for
// that.
Tensor int8_by_int4(const MatmulOperands& operands, In weight) {
  const Tensor x = decoded(operands.x);
  Tensor sum = (x - 8).matmul(dequantized(weight, operands.scale, -2, 0)).add_(operands.bias);
  if (operands.offset.defined()) sum += x.sum(-1, /*keepdim=*/true) * operands.offset;
  return sum.mul_(operands.x_scale);
}

// Dequantizes the weight to the dtype of x. In float16 the card rounds after adding the offset as
// well as after scaling.
Tensor antiquantized_weight(const MatmulOperands& operands, In weight) {
  const ScalarType dtype = operands.x.scalar_type();
  if (dtype != at::kHalf || !operands.antiquant_offset.defined()) {
    return antiquantized(weight, operands.antiquant_scale, operands.antiquant_offset).to(dtype);
  }
  const Tensor shifted = antiquantized(weight, at::ones({1}), operands.antiquant_offset).to(dtype);
  return antiquantized(shifted, operands.antiquant_scale, {}).to(dtype);
}

// Reinterprets a packed weight. An int32 holds eight int4, and a float32 holds eight float4 unless
// x is float32 too.
Tensor unpacked(In weight, In x) {
  if (weight.scalar_type() != at::kFloat || x.scalar_type() == at::kFloat) {
    return int4_if_packed(weight);
  }
  return weight.stride(-1) == 1 ? weight.view(kFloat4E2M1) : weight.mT().view(kFloat4E2M1).mT();
}

}  // namespace

Tensor dequantizing_matmul(const MatmulOperands& operands) {
  const Tensor x = int4_if_packed(operands.x);
  const Tensor weight = unpacked(operands.weight, x);
  if (x.scalar_type() == at::kChar && weight.scalar_type() == kInt4)
    return int8_by_int4(operands, weight);
  const bool early_bias = operands.bias.defined() && operands.bias.scalar_type() == at::kInt;
  Tensor sum;
  if (operands.antiquant_scale.defined()) {
    sum = cube_matmul(x, antiquantized_weight(operands, weight));
  } else if (operands.scale.defined() && operands.scale.dim() > 1) {
    sum = dequantized(x, operands.x_scale, -1, operands.block)
              .matmul(dequantized(weight, operands.scale, -2, operands.block));
  } else {
    sum = cube_matmul(x, weight);
    if (early_bias) sum += operands.bias;
    if (operands.scale.defined()) sum = sum * decoded_scale(operands.scale).reshape({-1});
    if (operands.x_scale.defined()) sum = sum * operands.x_scale;
  }
  return operands.bias.defined() && !early_bias ? sum.add_(operands.bias) : sum;
}

}  // namespace emu
