// The scales and offsets of quantized matrix products. Every result is in float32, and an operand
// is a matrix or a stack of them, with its sizes counted in numbers rather than bytes.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Note [Packed scales]
// The cube unit scales its sums as it stores them, by a word of 64 bits: the top 19 bits of a
// float32 in the low half, and an offset of 9 bits from bit 37. TransQuantParam makes such words.
bool is_packed_scale(In scale);

// As int64. The offset may be undefined. The scale is cut to 19 bits, or else rounded to them.
Tensor pack_scale(In scale, In offset, bool rounds = false);

// The numbers in a scale of any dtype, packed or e8m0 too. Undefined if the scale is.
Tensor scale_numbers(In scale);

// The offsets in a packed scale, which apply to int8 results. A scalar 0 for any other scale.
Tensor packed_offsets(In scale);

// Repeats each of the numbers `group` times along `dim`, up to `size`. A group of 0 is the smallest
// that covers the size. Fails unless there is a number for each group, or one for all.
Tensor expand_groups(In numbers, int64_t dim, int64_t size, int64_t group = 0);

// A scale for each block of the last two dimensions, as numbers that broadcast to rows x columns.
// Per-group scales are blocks with one side of 1.
Tensor expand_blocks(In scale, int64_t rows, int64_t columns, int64_t block_rows = 0,
                     int64_t block_columns = 0);

// An MX scale serves 32 numbers along the operand's dimension `k_dim`, which is -1 or -2. Scales
// come in pairs: [..., M, K/64, 2] for [..., M, K], and [..., K/64, N, 2] for [..., K, N].
inline constexpr int64_t kMxGroup = 32;
Tensor expand_mx(In scale, int64_t k_dim, int64_t k);

// Whether this is an MX scale, whose dtype is e8m0.
inline bool is_mx(In scale) {
  return scale.defined() && scale.scalar_type() == at::kFloat8_e8m0fnu;
}

// The operand's numbers times their MX scales.
Tensor mx_dequantized(In operand, In scale, int64_t k_dim);

// (weight + offset) * scale, for a weight of [..., K, N] in any dtype; int32 stands for eight int4.
// The scale, and the offset if defined, are [1], [N], or [..., groups of K, N or 1].
Tensor antiquantized(In weight, In scale, In offset, int64_t group = 0);

// The sizes of a block along M, N and K, which CANN packs into one argument. 0 means "infer it".
struct GroupSizes {
  explicit GroupSizes(int64_t packed)
      : m((packed >> 32) & 0xffff), n((packed >> 16) & 0xffff), k(packed & 0xffff) {}
  int64_t m, n, k;
};

}  // namespace emu
