// Packs, decodes and expands the scales and offsets of quantized matmuls.
#include "emulator/numerics/dequantization.h"

#include "emulator/numerics/low_precision.h"

namespace emu {
namespace {

constexpr int64_t kDroppedBits = 13;
constexpr int64_t kScaleMask = 0xffffe000;
constexpr int64_t kOffsetShift = 37;
constexpr int64_t kOffsetMask = 0x1ff;
constexpr int64_t kOffsetSign = 0x100;
constexpr int64_t kSignedResult = int64_t{1} << 46;

}  // namespace

bool is_packed_scale(In scale) {
  return scale.defined() &&
         (scale.scalar_type() == at::kLong || scale.scalar_type() == at::kUInt64);
}

Tensor pack_scale(In scale, In offset, bool rounds) {
  Tensor bits = scale.to(at::kFloat).view(at::kInt).to(at::kLong);
  if (rounds) {  // to nearest, and ties to even
    constexpr int64_t kBelowHalf = (1 << (kDroppedBits - 1)) - 1;
    bits = bits + bits.bitwise_right_shift(kDroppedBits).bitwise_and_(1) + kBelowHalf;
  }
  Tensor words = bits.bitwise_and_(kScaleMask).bitwise_or_(kSignedResult);
  if (!offset.defined()) return words;
  const Tensor whole = offset.round().clamp_(-kOffsetSign, kOffsetSign - 1).to(at::kLong);
  return words.bitwise_or(whole.bitwise_and_(kOffsetMask).bitwise_left_shift_(kOffsetShift));
}

Tensor decoded_scale(In scale) {
  if (!is_packed_scale(scale)) return decoded(scale);
  return scale.view(at::kLong).bitwise_and(kScaleMask).to(at::kInt).view(at::kFloat);
}

Tensor packed_offsets(In scale) {
  if (!is_packed_scale(scale)) return at::scalar_tensor(0, at::kFloat);
  const Tensor field =
      scale.view(at::kLong).bitwise_right_shift(kOffsetShift).bitwise_and_(kOffsetMask);
  return field.bitwise_xor_(kOffsetSign).sub_(kOffsetSign).to(at::kFloat);
}

Tensor expand_groups(In values, int64_t dim, int64_t size, int64_t group) {
  const int64_t count = values.size(dim);
  if (count == 1) return values;
  if (group == 0) group = std::max<int64_t>((size + count - 1) / std::max<int64_t>(count, 1), 1);
  TORCH_CHECK(group > 0 && count == (size + group - 1) / group, count, " scales do not fit ", size,
              " elements in groups of ", group);
  return group == 1 ? values : values.repeat_interleave(group, dim).narrow(dim, 0, size);
}

Tensor expand_blocks(In scale, int64_t rows, int64_t columns, int64_t block_rows,
                     int64_t block_columns) {
  const Tensor values = at::atleast_2d(decoded_scale(scale));
  return expand_groups(expand_groups(values, -2, rows, block_rows), -1, columns, block_columns);
}

Tensor expand_mx(In scale, int64_t k_dim, int64_t k) {
  TORCH_CHECK(scale.dim() >= 3 && scale.size(-1) == 2 &&
                  scale.size(k_dim - 1) == (k + 2 * kMxGroup - 1) / (2 * kMxGroup),
              "MX scales of the shape ", scale.sizes(), " do not fit a K of ", k);
  const Tensor values = decoded(scale);
  const Tensor in_order = k_dim == -1 ? values.flatten(-2) : values.mT().flatten(-3, -2);
  return in_order.repeat_interleave(kMxGroup, k_dim).narrow(k_dim, 0, k);
}

Tensor mx_dequantized(In operand, In scale, int64_t k_dim) {
  const Tensor values = decoded(operand);
  return values * expand_mx(scale, k_dim, values.size(k_dim));
}

Tensor antiquantized(In weight, In scale, In offset, int64_t group) {
  const Tensor values = decoded(int4_if_packed(weight));
  const auto expanded = [&](In parameter) {
    return expand_blocks(parameter, values.size(-2), values.size(-1), group, 1);
  };
  return (offset.defined() ? values + expanded(offset) : values) * expanded(scale);
}

}  // namespace emu
