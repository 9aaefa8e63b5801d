// Picks the order of dequantizing and multiplying that the card uses for each kind of operand.
#include "emulator/numerics/dequantizing_matmul.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"

namespace emu {
namespace {

Tensor dequantized(In operand, In scale, int64_t k_dim, int64_t block) {
  if (is_mx(scale) && scale.dim() == 3) return mx_dequantized(operand, scale, k_dim);
  Tensor numbers = decoded(operand);
  if (!scale.defined()) return numbers;
  if (is_mx(scale)) {
    return numbers * expand_groups(decoded(scale), k_dim, numbers.size(k_dim), kMxGroup);
  }
  return numbers *
         expand_blocks(scale, numbers.size(0), numbers.size(1), k_dim == -1 ? 1 : block, block);
}

// The card splits x into two int4, which add up to x - 8. The caller's bias makes up for that.
Tensor int8_by_int4(const Factors& f, In weight) {
  const Tensor x = decoded(f.x);
  Tensor sum = (x - 8).matmul(dequantized(weight, f.scale, -2, 0)).add_(f.bias);
  if (f.offset.defined()) sum += x.sum(-1, /*keepdim=*/true) * f.offset;
  return sum.mul_(f.x_scale);
}

// In x's dtype. In float16 the card rounds the sum as well as the product.
Tensor widened_weight(const Factors& f, In weight) {
  const ScalarType dtype = f.x.scalar_type();
  if (dtype != at::kHalf || !f.antiquant_offset.defined()) {
    return antiquantized(weight, f.antiquant_scale, f.antiquant_offset).to(dtype);
  }
  const Tensor shifted = antiquantized(weight, at::ones({1}), f.antiquant_offset).to(dtype);
  return antiquantized(shifted, f.antiquant_scale, {}).to(dtype);
}

// A float32 weight beside a narrower x holds eight float4.
Tensor unpacked(In weight, In x) {
  if (weight.scalar_type() != at::kFloat || x.scalar_type() == at::kFloat) {
    return int4_if_packed(weight);
  }
  return weight.stride(-1) == 1 ? weight.view(kFloat4E2M1) : weight.mT().view(kFloat4E2M1).mT();
}

}  // namespace

Tensor product_of(const Factors& f) {
  const Tensor x = int4_if_packed(f.x);
  const Tensor weight = unpacked(f.weight, x);
  if (x.scalar_type() == at::kChar && weight.scalar_type() == kInt4) return int8_by_int4(f, weight);
  const bool early_bias = f.bias.defined() && f.bias.scalar_type() == at::kInt;
  Tensor sum;
  if (f.antiquant_scale.defined()) {
    sum = cube_product(x, widened_weight(f, weight));
  } else if (f.scale.defined() && f.scale.dim() > 1) {
    sum = dequantized(x, f.x_scale, -1, f.block).matmul(dequantized(weight, f.scale, -2, f.block));
  } else {
    sum = cube_product(x, weight);
    if (early_bias) sum += f.bias;
    if (f.scale.defined()) sum = sum * scale_numbers(f.scale).reshape({-1});
    if (f.x_scale.defined()) sum = sum * f.x_scale;
  }
  return f.bias.defined() && !early_bias ? sum.add_(f.bias) : sum;
}

}  // namespace emu
