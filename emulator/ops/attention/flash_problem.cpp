// Finds the sequences of a flash attention call, and applies its masks, position bias and dropout.
#include "emulator/ops/attention/flash_problem.h"

#include <algorithm>
#include <cmath>

#include "emulator/numerics/vectorized.h"

namespace emu::attention {
namespace {

enum SparseMode : uint8_t {
  kDefault,
  kAllMask,
  kLeftUpCausal,
  kRightDownCausal,
  kBand,
  kPrefix,
  kCompressedPrefix,
  kRightDownCausalThenBand,
  kBandThenLeftUpCausal,
};

constexpr int64_t kUnbounded = int64_t{1} << 40;

// In the other modes the mask is a fixed pattern, which stands for the band.
bool has_full_mask(int64_t mode) { return mode == kDefault || mode == kAllMask || mode == kPrefix; }

VECTORIZED void mask_where(float* scores, const uint8_t* mask, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) scores[i] = mask[i] != 0 ? kMaskedScore : scores[i];
}

// Returns the [queries, keys] matrix of a mask or position bias, whose first two dimensions may be
// broadcast.
Tensor matrix_for(In tensor, const Tile& tile) {
  if (tensor.dim() == 2) return tensor;
  return tensor[tensor.size(0) > 1 ? tile.sequence.index : 0][tensor.size(1) > 1 ? tile.head : 0];
}

}  // namespace

std::vector<int64_t> lengths_between(std::span<const int64_t> ends) {
  std::vector<int64_t> lengths;
  int64_t start = 0;
  for (const int64_t end : ends) start += lengths.emplace_back(std::max(end, start) - start);
  return lengths;
}

Problem::Problem(FlashArguments arguments)
    : arguments_(std::move(arguments)), packed_(arguments_.layout == "TND") {
  FlashArguments& a = arguments_;
  for (Tensor* optional : {&a.pse, &a.sink, &a.drop_mask, &a.mask, &a.block_mask}) {
    if (optional->defined()) *optional = optional->contiguous();
  }
  const auto size = [&](In tensor, char letter) {
    return tensor.size(static_cast<int64_t>(a.layout.find(letter)));
  };
  key_heads_ = a.layout.ends_with('H') ? size(a.key, 'H') / (size(a.query, 'H') / a.heads)
                                       : size(a.key, 'N');
  padded_queries_ = size(a.query, packed_ ? 'T' : 'S');
  const int64_t padded_keys = size(a.key, packed_ ? 'T' : 'S');
  const int64_t batch = packed_ ? 1 : size(a.query, 'B');
  if (a.query_lengths.empty()) {
    a.query_lengths.assign(batch, padded_queries_);
    a.key_lengths.assign(batch, padded_keys);
  }

  int64_t queries_before = 0;
  int64_t keys_before = 0;
  int64_t unseen_keys = batch * padded_keys;
  for (int64_t i = 0; i < std::ssize(a.query_lengths); ++i) {
    const int64_t queries = a.query_lengths[i];
    const int64_t keys = a.key_lengths[i];
    if (queries > 0) {
      sequences_.push_back(
          {i, packed_ ? queries_before : 0, queries, packed_ ? keys_before : 0, keys, scores_});
      unseen_keys -= keys;
    }
    queries_before += queries;
    keys_before += keys;
    scores_ += a.heads * queries * keys;
  }
  has_padding_ = queries_before < batch * padded_queries_ || unseen_keys > 0;
  for (Sequence& sequence : sequences_) {
    set_band(sequence, &sequence == &sequences_.front(), &sequence == &sequences_.back());
  }
}

void Problem::set_band(Sequence& sequence, bool first, bool last) const {
  int64_t mode = arguments_.mask.defined() ? arguments_.sparse_mode : int64_t{kAllMask};
  if (mode == kRightDownCausalThenBand) mode = last ? kBand : kRightDownCausal;
  if (mode == kBandThenLeftUpCausal) mode = first ? kBand : kLeftUpCausal;
  const int64_t corner =
      mode == kDefault || mode == kLeftUpCausal ? 0 : sequence.keys - sequence.queries;
  sequence.lowest = -kUnbounded;
  sequence.highest = mode == kAllMask ? kUnbounded : corner;
  if (mode == kDefault || mode == kBand) {
    sequence.lowest = corner - std::min(arguments_.tokens_before, kUnbounded);
    sequence.highest = corner + std::min(arguments_.tokens_after, kUnbounded);
  }
  if (mode == kPrefix || mode == kCompressedPrefix) {
    sequence.prefix = arguments_.prefix.at(sequence.index);
  }
}

Tensor Problem::head_view(In tensor, int64_t batch, int64_t head, int64_t heads) const {
  const std::string_view layout = arguments_.layout;
  if (packed_) return tensor.select(1, head);
  const Tensor item = tensor.select(static_cast<int64_t>(layout.find('B')), batch);
  if (layout == "BNSD") return item.select(0, head);
  if (layout == "BSND") return item.select(1, head);
  const int64_t width = item.size(1) / heads;
  return item.narrow(1, head * width, width);
}

Tensor Problem::query_slice(In tensor, const Sequence& sequence, int64_t head) const {
  return head_view(tensor, sequence.index, head, heads())
      .narrow(0, sequence.first_query, sequence.queries);
}

Tensor Problem::key_slice(In tensor, const Sequence& sequence, int64_t key_head) const {
  return head_view(tensor, sequence.index, key_head, key_heads_)
      .narrow(0, sequence.first_key, sequence.keys);
}

float Problem::sink(int64_t head) const {
  return arguments_.sink.defined() ? arguments_.sink.const_data_ptr<float>()[head] : -INFINITY;
}

int64_t Problem::softmax_index(const Tile& tile, int64_t row) const {
  const Sequence& sequence = tile.sequence;
  const int64_t query = tile.first_row + row;
  if (!packed_) return (sequence.index * heads() + tile.head) * padded_queries_ + query;
  if (arguments_.statistics_by_token) return (sequence.first_query + query) * heads() + tile.head;
  return sequence.first_query * heads() + tile.head * sequence.queries + query;
}

bool Problem::zeroes_masked_rows(const Sequence& sequence) const {
  const bool band_masks_whole_rows = (sequence.highest < 0 && sequence.prefix == 0) ||
                                     sequence.queries - 1 + sequence.lowest >= sequence.keys;
  return arguments_.zeroes_masked_rows || band_masks_whole_rows;
}

Tile Problem::tile(const Sequence& sequence, int64_t head, int64_t first_row, int64_t rows) const {
  const auto column = [&](int64_t value) { return std::clamp<int64_t>(value, 0, sequence.keys); };
  const int64_t first = column(first_row + sequence.lowest);
  const int64_t end = column(std::max(first_row + rows + sequence.highest, sequence.prefix));
  return {sequence, head, first_row, rows, first, std::max<int64_t>(end - first, 0)};
}

void Problem::score(const Tile& tile, In query, In key, Out scores) const {
  const Tensor keys = key.narrow(0, tile.first_column, tile.columns).t();
  const bool has_pse = arguments_.pse.defined();
  if (has_pse) write_pse(tile, scores);
  at::cpu::addmm_(scores, query, keys, has_pse ? arguments_.scale : 0, arguments_.scale);
  if (arguments_.mask.defined()) apply_mask(tile, scores);
  if (arguments_.block_mask.defined()) apply_block_mask(tile, scores);
}

void Problem::write_pse(const Tile& tile, Out scores) const {
  const Sequence& sequence = tile.sequence;
  In pse = arguments_.pse;
  Tensor matrix;
  if (packed_ && pse.size(0) == pse.numel()) {
    // One sequence follows another, as [heads, queries, keys] or as [heads, 1, keys].
    const bool full = pse.numel() == scores_;
    const int64_t rows = full ? sequence.queries : 1;
    const int64_t first = full ? sequence.first_score : sequence.first_key * heads();
    matrix = pse.flatten()
                 .narrow(0, first + tile.head * rows * sequence.keys, rows * sequence.keys)
                 .view({rows, sequence.keys});
  } else {
    matrix = matrix_for(pse, tile);
    if (matrix.size(0) == kAlibiRows && (packed_ || sequence.queries > kAlibiRows)) {
      return write_alibi(tile, matrix, scores);
    }
  }
  if (matrix.size(0) > 1) matrix = matrix.narrow(0, tile.first_row, tile.rows);
  scores.copy_(matrix.narrow(1, tile.first_column, tile.columns));
}

// ALiBi depends only on how far a key lies behind its query, and the last row has every distance.
void Problem::write_alibi(const Tile& tile, In last_rows, Out scores) const {
  const int64_t length = last_rows.size(1);
  const int64_t end = tile.first_row + tile.rows;
  const Tensor by_distance = at::constant_pad_nd(last_rows[kAlibiRows - 1], {0, tile.rows});
  const Tensor bottom_up =
      by_distance.narrow(0, length - end + tile.first_column, tile.rows + tile.columns - 1)
          .unfold(0, tile.columns, 1);
  scores.copy_(bottom_up.flip(0));

  const int64_t stored = std::min(tile.rows, end - (length - kAlibiRows));
  if (packed_ || stored <= 0) return;
  scores.narrow(0, tile.rows - stored, stored)
      .copy_(last_rows.narrow(0, end - stored - (length - kAlibiRows), stored)
                 .narrow(1, tile.first_column, tile.columns));
}

void Problem::apply_mask(const Tile& tile, Out scores) const {
  const Sequence& sequence = tile.sequence;
  const Tensor mask =
      has_full_mask(arguments_.sparse_mode) ? matrix_for(arguments_.mask, tile) : Tensor();
  const auto column = [&](int64_t key) {
    return std::clamp<int64_t>(key - tile.first_column, 0, tile.columns);
  };
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* row_start = scores.data_ptr<float>() + row * tile.columns;
    const int64_t query = tile.first_row + row;
    std::fill(row_start, row_start + column(query + sequence.lowest), kMaskedScore);
    std::fill(row_start + column(std::max(query + sequence.highest + 1, sequence.prefix)),
              row_start + tile.columns, kMaskedScore);
    if (!mask.defined()) continue;
    const auto* bytes = static_cast<const uint8_t*>(mask.const_data_ptr());
    mask_where(row_start, bytes + query * mask.stride(0) + tile.first_column, tile.columns);
  }
}

void Problem::apply_block_mask(const Tile& tile, Out scores) const {
  const Tensor mask = matrix_for(arguments_.block_mask, tile);
  const auto [height, width] = arguments_.block_shape;
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* row_start = scores.data_ptr<float>() + row * tile.columns;
    const uint8_t* included = static_cast<const uint8_t*>(mask.const_data_ptr()) +
                              (tile.first_row + row) / height * mask.size(1);
    for (int64_t column = 0; column < tile.columns;) {
      const int64_t key = tile.first_column + column;
      const int64_t run = std::min(width - key % width, tile.columns - column);
      if (included[key / width] == 0) std::fill_n(row_start + column, run, kMaskedScore);
      column += run;
    }
  }
}

void Problem::apply_dropout(const Tile& tile, Out values) const {
  const Sequence& sequence = tile.sequence;
  const auto* bits = arguments_.drop_mask.const_data_ptr<uint8_t>();
  const auto gain = static_cast<float>(1 / arguments_.keep_probability);
  auto* value = values.data_ptr<float>();
  for (int64_t row = 0; row < tile.rows; ++row) {
    const int64_t score_row = tile.head * sequence.queries + tile.first_row + row;
    const int64_t start = sequence.first_score + score_row * sequence.keys + tile.first_column;
    for (int64_t bit = start; bit < start + tile.columns; ++bit, ++value) {
      *value *= static_cast<float>(bits[bit / 8] >> bit % 8 & 1) * gain;
    }
  }
}

}  // namespace emu::attention
