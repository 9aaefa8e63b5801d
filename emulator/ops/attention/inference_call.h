// Parses the host arguments of an inference attention call: where each sequence lies, and which
// keys each query sees. The first phase parses them too, and refuses bad ones, so the kernel can
// trust the result.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"
#include "generated/attention.h"

namespace emu::inference {

// Parameters that the entries spell differently.
inline constexpr ParameterName kTable = "blockTable|blocktable";
inline constexpr ParameterName kScoreScale = "deqScale1|dequantScale1";
inline constexpr ParameterName kContextScale = "deqScale2|dequantScale2";

// A tensor seen as rows of `width` elements. A dimension of size 1 broadcasts.
struct Grid {
  // In a layout string, H merges N and D, and C cuts each row into strips. Empty strides mean that
  // the tensor is contiguous.
  Grid(std::string_view name, Sizes sizes, std::string_view layout, int64_t heads,
       Sizes strides = {}) {
    refuse_unless(sizes.size() == layout.size(), name, " has the shape ", sizes,
                  ", which is not laid out as ", layout);
    int64_t dense = 1;
    for (size_t dim = sizes.size(); dim-- > 0; dense *= sizes[dim]) {
      const int64_t size = sizes[dim];
      const int64_t stride = size == 1 ? 0 : strides.empty() ? dense : strides[dim];
      const char letter = layout[dim];
      refuse_unless(letter == 'N' ? size == heads : letter != 'H' || size % heads == 0, name,
                    " has the shape ", sizes, ", which is not ", layout, " with ", heads, " heads");
      if (letter == 'B') std::tie(batch, batch_stride) = std::pair(size, stride);
      if (letter == 'S' || letter == 'T') std::tie(length, token_stride) = std::pair(size, stride);
      if (letter == 'C') std::tie(strips, strip_stride) = std::pair(size, stride);
      if (letter == 'N') head_stride = stride;
      if (letter == 'H') head_stride = width = size / heads;
      if (letter == 'C' || letter == 'D') width *= size;
    }
  }
  Grid() = default;

  int64_t offset(int64_t item, int64_t head, int64_t token) const {
    return item * batch_stride + head * head_stride + token * token_stride;
  }

  int64_t batch = 1, length = 1, width = 1, strips = 1;
  int64_t batch_stride = 0, head_stride = 0, token_stride = 0, strip_stride = 0;
};

struct Range {
  int64_t first = 0, end = 0;
  int64_t size() const { return end - first; }
};

struct Sequence {
  int64_t index = 0;
  Range queries, keys;  // token positions within the tensors
  int64_t tree_offset = 0;
};

enum class Masking : uint8_t { kNone, kWhole, kTriangle, kTree };

struct Call {
  // The source is an Arguments, or an object that reads arguments in the same way.
  template <class Source>
  explicit Call(Source& source);

  // Columns count the shared prefix, then the sequence's own keys.
  int64_t columns(const Sequence& sequence) const { return prefix + sequence.keys.size(); }

  // Returns the left padding, which masks and other per-token tensors include.
  int64_t left_padding(Range tokens) const { return packed ? 0 : tokens.first; }

  Range visible(const Sequence& sequence, int64_t row) const {
    const int64_t count = columns(sequence);
    const int64_t diagonal = row + (mode == 3 || mode == 4 ? count - sequence.queries.size() : 0);
    const int64_t first = std::clamp<int64_t>(diagonal - before, 0, count);
    return {first, std::clamp(diagonal + after + 1, first, count)};
  }

  std::string_view cache_layout(size_t rank) const {
    return !paged ? layout : rank == 3 ? "BSH" : rank == 5 ? "BNCSD" : "BNSD";
  }
  std::string_view mask_layout(size_t rank) const {
    return rank == 2 ? (decodes ? "BD" : "SD") : rank == 3 ? "BSD" : "BNSD";
  }
  std::string_view lse_layout() const { return packed ? "TND" : "BNSD"; }

  std::string_view layout, result_layout;
  bool packed, paged, has_rope, decodes, pads_queries, pads_keys;
  int64_t heads, key_heads, block_size, prefix = 0;
  Grid query, key;
  Masking masking = Masking::kNone;
  int64_t mode = 0, before = kUnlimited, after = kUnlimited;
  std::vector<Sequence> sequences;
  int64_t most_queries = 0, most_keys = 0;

 private:
  static constexpr int64_t kUnlimited = std::numeric_limits<int32_t>::max();

  void read_layout(std::string_view given);
  void read_prefix(Sizes sizes, Sizes lengths);
  void read_lengths(Sizes query_lengths, Sizes key_lengths, Sizes table);
  void read_masking(Sizes mask, int64_t sparse_mode, int64_t pre_tokens, int64_t next_tokens);
};

template <class Source>
Call::Call(Source& source)
    : paged(!source.sizes(kTable).empty()),
      has_rope(!source.sizes("queryRope").empty()),
      heads(source.integer("numHeads")),
      key_heads(source.integer("numKeyValueHeads")),
      block_size(source.integer("blockSize", 0)) {
  read_layout(source.text("inputLayout", "BSH"));
  if (key_heads == 0) key_heads = heads;
  refuse_unless(heads > 0 && key_heads > 0 && heads % key_heads == 0, "numHeads is ", heads,
                ", but must be a positive multiple of numKeyValueHeads, which is ", key_heads);
  query = Grid("query", source.sizes("query"), layout, heads);
  key = Grid("key", source.sizes("key"), cache_layout(source.sizes("key").size()), key_heads);

  const bool only_decodes = source.has("blocktable");
  decodes = !packed && query.length == 1 && source.has("blockSize");
  refuse_unless(decodes || !only_decodes, "query must have one token, not ", query.length);
  const auto query_lengths = source.integers("actualSeqLengths");
  const auto key_lengths = only_decodes ? query_lengths : source.integers("actualSeqLengthsKv");
  // Without lengths, the padding is on the right.
  pads_queries = !source.sizes("queryPaddingSize").empty() && !query_lengths.empty() && !decodes;
  pads_keys = !source.sizes("kvPaddingSize").empty() && !key_lengths.empty();
  read_prefix(source.sizes("keySharedPrefix"), source.integers("actualSharedPrefixLen"));
  read_lengths(decodes ? Sizes() : query_lengths, key_lengths, source.sizes(kTable));
  read_masking(source.sizes("attenMask"), source.integer("sparseMode", 0),
               source.integer("preTokens", kUnlimited), source.integer("nextTokens", kUnlimited));
}

inline void Call::read_layout(std::string_view given) {
  constexpr std::array<std::string_view, 14> kLayouts{
      "BSH",      "BSND",      "BNSD",      "TND",     "NTD",     "NSD",      "BNSD_BSND",
      "BSH_BNSD", "BSND_BNSD", "BSND_NBSD", "NTD_TND", "TND_NTD", "BSH_NBSD", "BNSD_NBSD"};
  refuse_unless(std::ranges::count(kLayouts, given) > 0, "there is no inputLayout ", given);
  layout = given.substr(0, given.find('_'));
  result_layout = layout == given ? given : given.substr(layout.size() + 1);
  packed = layout == "TND" || layout == "NTD";
}

inline void Call::read_prefix(Sizes sizes, Sizes lengths) {
  const int64_t capacity =
      sizes.empty() ? 0 : Grid("keySharedPrefix", sizes, layout, key_heads).length;
  prefix = lengths.empty() ? capacity : lengths[0];
  refuse_unless(lengths.size() <= 1 && prefix >= 0 && prefix <= capacity,
                "actualSharedPrefixLen is ", lengths, ", but must be one length of at most ",
                capacity);
}

// Returns a padded sequence's range. There is one length for all sequences, or one for each, or
// none if each fills its capacity.
inline Range padded_range(std::string_view what, Sizes lengths, int64_t index, int64_t capacity) {
  if (lengths.empty()) return {0, capacity};
  refuse_unless(lengths.size() == 1 || index < std::ssize(lengths), "the actual lengths of the ",
                what, " are ", lengths, ", but there must be one, or one for each sequence");
  const int64_t length = lengths[lengths.size() == 1 ? 0 : index];
  refuse_unless(length >= 0 && length <= capacity, "the actual lengths of the ", what, " are ",
                lengths, ", but there is room for 0 to ", capacity);
  return {0, length};
}

inline Range packed_range(std::string_view what, Sizes totals, int64_t index, int64_t tokens) {
  const Range range{index > 0 ? totals[index - 1] : 0, totals[index]};
  refuse_unless(range.first <= range.end && totals.back() == tokens, "the actual lengths of the ",
                what, " are ", totals, ", but this layout takes running totals that end at ",
                tokens);
  return range;
}

inline void Call::read_lengths(Sizes query_lengths, Sizes key_lengths, Sizes table) {
  refuse_unless(
      !packed || (!query_lengths.empty() && (paged || query_lengths.size() == key_lengths.size())),
      "the layout ", layout, " needs as many actual lengths of queries as of keys");
  const int64_t count = packed ? std::ssize(query_lengths) : query.batch;
  if (paged) {
    refuse_unless(!key_lengths.empty(), "blockTable needs the actual lengths of the keys");
    refuse_unless(table.size() == 2 && table[0] >= count, "blockTable has the shape ", table,
                  ", but needs a row for each of ", count, " sequences");
    refuse_unless(block_size > 0 && key.length == block_size, "blockSize is ", block_size,
                  ", but the blocks of key hold ", key.length, " tokens");
  } else {
    refuse_unless(key.batch == query.batch, "query and key differ in the size of the batch");
  }
  int64_t squares = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Range queries =
        (packed ? packed_range : padded_range)("queries", query_lengths, i, query.length);
    const Range keys = (packed && !paged ? packed_range : padded_range)(
        "keys", key_lengths, i, key.length * (paged ? table[1] : 1));
    sequences.push_back({i, queries, keys, squares});
    squares += queries.size() * queries.size();
    most_queries = std::max(most_queries, queries.size());
    most_keys = std::max(most_keys, keys.size());
  }
}

inline void Call::read_masking(Sizes mask, int64_t sparse_mode, int64_t pre_tokens,
                               int64_t next_tokens) {
  const bool on_950 = operator_settings().chip.family == Family::k950;
  constexpr std::array<int64_t, 4> kTriangle{1, 1, 2048, 2048};
  const bool triangle = mask.size() >= 2 && mask.size() <= 4 &&
                        std::ranges::equal(mask, Sizes(kTriangle).last(mask.size()));
  // Before the 950, a decode step uses any other mask as it is, whatever the mode.
  mode = decodes && !has_rope && !triangle && !on_950 ? 0 : sparse_mode;
  refuse_unless((mode >= 0 && mode <= 4) || (mode == 9 && !on_950), "there is no sparseMode ",
                mode);
  refuse_unless(mode == 0 || !mask.empty(), "sparseMode ", mode, " needs attenMask");
  if (mask.empty()) return;
  masking = mode <= 1 ? Masking::kWhole : mode == 9 ? Masking::kTree : Masking::kTriangle;
  refuse_unless(masking != Masking::kTriangle || triangle, "attenMask has the shape ", mask,
                ", but sparseMode ", mode, " takes the triangle of shape [2048, 2048]");
  if (mode == 2 || mode == 3) after = 0;
  if (mode == 4 || (mode == 0 && !decodes && !pads_queries && !pads_keys)) {
    before = std::clamp(pre_tokens, -kUnlimited, kUnlimited);
    after = std::clamp(next_tokens, -kUnlimited, kUnlimited);
    refuse_unless(before >= -after, "preTokens and nextTokens leave no key between them");
  }
}

}  // namespace emu::inference
