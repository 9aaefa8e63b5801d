// Quantization with a scale for each block, including the MX formats.
#include "abi/aclnn/quant.h"

#include <cmath>

#include "emulator/numerics/cube.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/ops/quant/group_ends.h"
#include "generated/quant.h"

namespace emu {
namespace {

constexpr int64_t kMxBlock = 32;

// Splits a dimension into [blocks, block size], padding the last block with zeros.
Tensor in_blocks(In values, int64_t dim, int64_t block) {
  dim = c10::maybe_wrap_dim(dim, values.dim());
  const int64_t count = (values.size(dim) + block - 1) / block;
  at::DimVector padding(2 * (values.dim() - dim), 0);
  padding.back() = count * block - values.size(dim);
  return at::constant_pad_nd(values, padding).unflatten(dim, {count, block});
}

Tensor block_amax(In values, int64_t dim, int64_t block) {
  return in_blocks(values.abs(), dim, block).amax(dim < 0 ? dim : dim + 1);
}

// Gives each element of `model` the value of its block.
Tensor expand_to_elements(In by_block, int64_t dim, int64_t block, In model) {
  return by_block.repeat_interleave(block, dim).narrow(dim, 0, model.size(dim));
}

// Divides by the scales, and replaces NaNs, as from 0 / 0 or a NaN scale, by zero.
Tensor divided(In values, In scales) {
  return (values / scales).nan_to_num_(0, INFINITY, -INFINITY);
}

struct Scaled {
  Tensor values, scales;
};

// Returns the E8M0 code of each block's scale. Algorithm 0 gives the block's largest magnitude the
// exponent of the dtype's largest value, and so may clip it. The others take the smallest scale
// that makes it fit.
Tensor mx_codes(Operands& o, In amax, ScalarType dtype) {
  Tensor exponents;
  Tensor min_scale = amax;
  if (o.integer("scaleAlg", 0) == 0) {
    exponents = std::get<1>(amax.frexp()) - 1 - std::ilogb(largest_of(dtype));
  } else {
    const double most = dtype == kFloat4E2M1 || dtype == kFloat4E1M2 ? o.real("dstTypeMax", 0) : 0;
    min_scale = amax.clamp_min(o.real("maxLowBound", 0)) / (most != 0 ? most : largest_of(dtype));
    const auto [fractions, powers] = min_scale.frexp();
    exponents = at::where(fractions == 0.5, powers - 1, powers);
  }
  Tensor codes = (exponents + 127).clamp_(0, 255).masked_fill_(min_scale == 0, 0);
  return codes.masked_fill_(min_scale.isfinite().logical_not_(), 255).to(at::kByte);
}

// The scales are E8M0 codes, paired along the axis into a new last dimension.
Scaled mx_scaled(Operands& o, In x, int64_t axis, int64_t block, ScalarType dtype) {
  axis = c10::maybe_wrap_dim(axis, x.dim());
  const Tensor codes = mx_codes(o, block_amax(x, axis, block), dtype);
  const Tensor scales = decoded(codes.view(at::kFloat8_e8m0fnu));
  return {divided(x, expand_to_elements(scales, axis, block, x)),
          in_blocks(codes, axis, 2).movedim(axis + 1, -1)};
}

void store_mx(Operands& o, In x, int64_t axis, int64_t block) {
  const Tensor y = o.tensor("y");
  const auto [values, codes] = mx_scaled(o, x, axis, block, y.scalar_type());
  encode(y, values, o.text("roundMode", "rint"));
  store(o.tensor("mxscale|level1Scale|scale").view(at::kByte), codes);
}

void mx_quant(Operands& o) {
  store_mx(o, o.floats("x"), o.integer("axis"), o.integer("blocksize"));
}

// Quantizes each group of rows separately. The scales of group g start at row `start / block + g`
// of `scales`, which leaves enough room whatever the group sizes.
template <class Scale>
void quantize_groups(Operands& o, ParameterName ends, int64_t block, In scales, int64_t scale_dim,
                     const Scale& scale) {
  const Tensor x = o.floats("x");
  const Tensor values = at::empty(x.sizes(), at::kFloat);
  scales.zero_();
  int64_t group = 0;
  int64_t start = 0;
  for (const int64_t end : group_ends(o, ends, x.size(-2))) {
    if (end > start) {
      const Scaled part = scale(x.slice(-2, start, end));
      values.slice(-2, start, end).copy_(part.values);
      scales.narrow(scale_dim, start / block + group, part.scales.size(scale_dim))
          .copy_(part.scales);
    }
    start = end;
    ++group;
  }
  o.store("y", values, o.text("roundMode", "rint"));
}

void grouped_mx_quant(Operands& o) {
  const int64_t block = o.integer("blocksize");
  const ScalarType dtype = o.tensor("y").scalar_type();
  quantize_groups(o, "groupIndex", 2 * block, o.tensor("mxscale").view(at::kByte), 0,
                  [&](In rows) { return mx_scaled(o, rows, 0, block, dtype); });
}

void dual_level_mx_quant(Operands& o) {
  const int64_t block = o.integer("level0BlockSize");
  const Tensor x = o.floats("x") * or_else(o.floats("smoothScale"), 1);
  const Tensor scales = block_amax(x, -1, block) / largest_of(kFloat4E2M1);
  const Tensor level0_values =
      divided(x, expand_to_elements(scales, -1, block, x)).to(o.tensor("x").scalar_type());
  o.store("level0Scale", scales);
  store_mx(o, widened(level0_values), -1, o.integer("level1BlockSize"));
}

// Scales x by the largest magnitudes of `measured`, in tiles of its last two dimensions.
Scaled tile_scaled(Operands& o, In x, In measured) {
  const int64_t rows = o.integer("rowBlockSize");
  const int64_t columns = o.integer("colBlockSize");
  const double most = o.real("dstTypeMax", 0);
  Tensor scales = block_amax(block_amax(measured, -1, columns), -2, rows) /
                  (most != 0 ? most : largest_of(o.tensor("y").scalar_type()));
  // minScale bounds the factor that x is multiplied by, which is the inverse of the scale.
  if (const double least = o.real("minScale"); least > 0) {
    scales = at::where(scales.isfinite(), scales.clamp_max(static_cast<float>(1 / least)), scales);
  }
  return {divided(x, expand_to_elements(expand_to_elements(scales, -2, rows, x), -1, columns, x)),
          scales};
}

void block_quant(Operands& o) {
  const Tensor x = o.floats("x");
  const auto [values, scales] = tile_scaled(o, x, x.nan_to_num(0, 0, 0));
  o.store("y", values, o.text("roundMode", "rint"));
  o.store("scale", scales);
}

void grouped_block_quant(Operands& o) {
  quantize_groups(o, "groupList", o.integer("rowBlockSize"), o.tensor("scale"), -2,
                  [&](In rows) { return tile_scaled(o, rows, rows); });
}

void rotate_quant(Operands& o) {
  const Tensor x = o.tensor("x");
  const Tensor rotation = o.tensor("rotation");
  const int64_t width = rotation.size(-1);
  const Tensor pieces = x.reshape({-1, x.size(-1) / width, width}).transpose(0, 1);
  const Tensor exact = cube_matmul(pieces, rotation).transpose(0, 1).reshape(x.sizes());
  if (o.tensor("scale").scalar_type() == at::kFloat) {
    return o.store("scale", quantize_rows(int4_if_packed(o.tensor("y")), exact.to(x.dtype())));
  }
  // The 950 holds the rotated values in bfloat16, whatever the dtype of x.
  Tensor rotated = exact.to(at::kBFloat16);
  if (const auto alpha = or_else(o.floats("alpha"), 0).item<float>(); alpha > 0 && alpha < 1) {
    const Tensor limit =
        expand_to_elements(block_amax(rotated, -1, kMxBlock) * alpha, -1, kMxBlock, rotated);
    rotated = rotated.clamp(-limit, limit);
  }
  store_mx(o, widened(rotated), -1, kMxBlock);
}

}  // namespace

NAMED_KERNEL(DynamicMxQuant, mx_quant);
NAMED_KERNEL(DynamicMxQuantV2, mx_quant);
NAMED_KERNEL(DynamicMxQuantV3, mx_quant);
NAMED_KERNEL(GroupedDynamicMxQuant, grouped_mx_quant);
NAMED_KERNEL(GroupedDynamicMxQuantV2, grouped_mx_quant);
NAMED_KERNEL(DynamicDualLevelMxQuant, dual_level_mx_quant);
NAMED_KERNEL(DynamicBlockQuant, block_quant);
NAMED_KERNEL(DynamicBlockQuantV2, block_quant);
NAMED_KERNEL(GroupedDynamicBlockQuant, grouped_block_quant);
NAMED_KERNEL(GroupedDynamicBlockQuantV2, grouped_block_quant);
NAMED_KERNEL(RotateQuant, rotate_quant);

}  // namespace emu
