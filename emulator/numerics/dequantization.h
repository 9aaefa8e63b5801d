// The scales and offsets of quantized matmuls. Dequantized values are in float32. An operand is a
// matrix or a batch of them, and its sizes count values, even where two share a byte.
#pragma once

#include "emulator/opapi/kernel.h"

namespace emu {

// Note [Packed scales]
// The cube unit scales its sums as it stores them. The scale is a 64-bit word, with the top 19 bits
// of a float32 in its low half and a 9-bit offset from bit 37 on. TransQuantParam makes such words.
bool is_packed_scale(In scale);

// Returns packed scales as int64. The offset may be undefined. The scale is truncated to 19 bits,
// or rounded if `rounds` is set.
Tensor pack_scale(In scale, In offset, bool rounds = false);

// Converts a scale of any dtype to float32, including packed and e8m0 ones. An undefined scale
// stays undefined.
Tensor decoded_scale(In scale);

// Returns the offsets in a packed scale, which apply to int8 outputs, or a scalar 0 for any other
// scale.
Tensor packed_offsets(In scale);

// Repeats each value `group` times along `dim`, up to `size`. A group of 0 means the smallest that
// covers the size. Fails unless there is a value for each group, or one for all.
Tensor expand_groups(In values, int64_t dim, int64_t size, int64_t group = 0);

// Expands a scale for each block of the last two dimensions, so that it broadcasts to rows x
// columns. Per-group scales are blocks with one side of 1.
Tensor expand_blocks(In scale, int64_t rows, int64_t columns, int64_t block_rows = 0,
                     int64_t block_columns = 0);

// An MX scale covers 32 values along the operand's dimension `k_dim`, which is -1 or -2. Scales
// come in pairs: [..., M, K/64, 2] for [..., M, K], and [..., K/64, N, 2] for [..., K, N].
inline constexpr int64_t kMxGroup = 32;
Tensor expand_mx(In scale, int64_t k_dim, int64_t k);

// Whether this is an MX scale, whose dtype is e8m0.
inline bool is_mx(In scale) {
  return scale.defined() && scale.scalar_type() == at::kFloat8_e8m0fnu;
}

// Returns the operand's values multiplied by their MX scales.
Tensor mx_dequantized(In operand, In scale, int64_t k_dim);

// Returns (weight + offset) * scale, for a weight of [..., K, N] in any dtype; an int32 holds eight
// int4. The scale, and the offset if defined, are [1], [N], or [..., groups of K, N or 1].
Tensor antiquantized(In weight, In scale, In offset, int64_t group = 0);

// The sizes of a block along M, N and K, which CANN packs into one argument. 0 means "infer it".
struct GroupSizes {
  explicit GroupSizes(int64_t packed)
      : m((packed >> 32) & 0xffff), n((packed >> 16) & 0xffff), k(packed & 0xffff) {}
  int64_t m, n, k;
};

}  // namespace emu
