// A description of a flash attention call that is the same for all layouts and mask modes.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "emulator/opapi/kernel.h"

namespace emu::attention {

struct FlashArguments {
  Tensor query, key, value;
  std::string_view layout;
  int64_t heads;
  double scale;
  std::vector<int64_t> query_lengths, key_lengths;  // may be empty unless the layout is TND
  bool statistics_by_token = false;                 // in TND; else by sequence and then by head
  bool zeroes_masked_rows = false;

  Tensor pse;   // the position bias, added to the scores before they are scaled
  Tensor sink;  // for each head, the score of one more key, whose value is 0

  Tensor drop_mask;  // a bit for each score
  double keep_probability = 1;

  Tensor mask;  // true masks a score out
  int64_t sparse_mode = 0;
  int64_t tokens_before = 0, tokens_after = 0;
  std::vector<int64_t> prefix;

  Tensor block_mask;  // true includes a block of scores
  std::array<int64_t, 2> block_shape{};
};

// One sequence of the batch.
struct Sequence {
  int64_t index;
  int64_t first_query, queries;  // the starts count tokens, and are 0 unless the layout is TND
  int64_t first_key, keys;
  int64_t first_score;  // how many scores the sequences before it have

  // Query i may see the keys from i + lowest to i + highest, and those below `prefix`.
  int64_t lowest, highest, prefix;
};

// A range of queries of one head, and a range of the keys that they may see.
struct Tile {
  const Sequence& sequence;
  int64_t head;
  int64_t first_row, rows;
  int64_t first_column, columns;
};

// The value that the card gives to a masked score.
inline constexpr float kMaskedScore = std::numeric_limits<float>::lowest();

// The sum of exponentials that the card reports for a query whose output it zeroes.
inline constexpr float kMaskedSum = std::numeric_limits<float>::max();

// A compressed ALiBi bias holds only this many of the last rows.
inline constexpr int64_t kAlibiRows = 1024;

// The block size of block-sparse attention if no block shape is given.
inline constexpr int64_t kDefaultBlock = 128;

class Problem {
 public:
  explicit Problem(FlashArguments arguments);

  const FlashArguments& arguments() const { return arguments_; }
  const std::vector<Sequence>& sequences() const { return sequences_; }
  int64_t heads() const { return arguments_.heads; }
  int64_t key_heads() const { return key_heads_; }
  int64_t scores() const { return scores_; }
  bool has_dropout() const { return arguments_.keep_probability < 1; }
  float sink(int64_t head) const;  // minus infinity if there is none

  // Whether some tokens belong to no sequence.
  bool has_padding() const { return has_padding_; }

  // These return the [tokens, width] part of a tensor that is laid out like the query, or like the
  // key.
  Tensor query_slice(In tensor, const Sequence& sequence, int64_t head) const;
  Tensor key_slice(In tensor, const Sequence& sequence, int64_t key_head) const;

  // Returns the index of a tile's row in the softmax statistics.
  int64_t softmax_index(const Tile& tile, int64_t row) const;

  // Whether a query that sees no key gets an output of zeros. Otherwise the card gives all keys
  // equal weight.
  bool zeroes_masked_rows(const Sequence& sequence) const;

  Tile tile(const Sequence& sequence, int64_t head, int64_t first_row, int64_t rows) const;

  // Writes the scaled and masked scores of a tile. `query` has the tile's rows; `key` all keys.
  void score(const Tile& tile, In query, In key, Out scores) const;

  // Zeroes the dropped elements and scales the others.
  void apply_dropout(const Tile& tile, Out values) const;

 private:
  Tensor head_view(In tensor, int64_t batch, int64_t head, int64_t heads) const;
  void set_band(Sequence& sequence, bool first, bool last) const;
  void write_pse(const Tile& tile, Out scores) const;
  void write_alibi(const Tile& tile, In last_rows, Out scores) const;
  void apply_mask(const Tile& tile, Out scores) const;
  void apply_block_mask(const Tile& tile, Out scores) const;

  FlashArguments arguments_;
  bool packed_;  // the layout is TND
  int64_t key_heads_;
  int64_t padded_queries_;
  int64_t scores_ = 0;
  bool has_padding_;
  std::vector<Sequence> sequences_;
};

// Converts cumulative lengths to lengths. They may end with zeros, for unused sequences.
std::vector<int64_t> lengths_between(std::span<const int64_t> ends);

// The largest score of each softmax and the sum of its exponentials. Both are contiguous.
struct Statistics {
  Tensor maxima, sums;
  int64_t copies;  // how often each value is repeated
};

struct Gradients {
  Tensor query, key, value, sink;
};

// A query whose output is zeroed because it sees no key has the maximum kMaskedScore and the sum
// kMaskedSum.
void forward(const Problem& problem, const Statistics& statistics, In out);
void backward(const Problem& problem, const Statistics& statistics, In out, In grad,
              const Gradients& result);

}  // namespace emu::attention
