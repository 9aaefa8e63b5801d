// The first-phase checks of attention for training that training.ini cannot express.
#include <algorithm>
#include <numeric>

#include "abi/aclnn/attention.h"
#include "emulator/opapi/arguments.h"
#include "emulator/ops/attention/flash_problem.h"
#include "generated/attention.h"

namespace emu {
namespace attention {
namespace {

// Null if the tensor is absent or empty, even if it is not optional.
const View* nonempty(const Arguments& a, ParameterName name) {
  const View* view = a.tensor(name);
  return view != nullptr && view->numel > 0 ? view : nullptr;
}

struct Dimensions {
  int64_t batch, heads, length, width;
};

// `width` is needed only where the layout merges it with the heads.
Dimensions dimensions(const View& view, std::string_view layout, int64_t heads, int64_t width) {
  refuse_unless(view.rank == layout.size(), view, " is not laid out as ", layout);
  const auto size = [&](char letter) { return view.sizes()[layout.find(letter)]; };
  if (layout == "TND") return {1, size('N'), size('T'), size('D')};
  if (layout.size() == 4) return {size('B'), size('N'), size('S'), size('D')};
  const int64_t known = heads > 0 ? heads : width;
  refuse_unless(size('H') % known == 0, "the last dimension of ", view, " is no multiple of ",
                known);
  const int64_t other = size('H') / known;
  return {size('B'), heads > 0 ? heads : other, size('S'), heads > 0 ? other : width};
}

// The lengths of the sequences of a packed batch.
struct Packing {
  std::vector<int64_t> queries, keys;
};

// Returns the lengths of a TND batch. In `query` and `key`, replaces the token totals by the number
// of sequences and their longest length.
Packing unpack(const Arguments& a, Dimensions& query, Dimensions& key) {
  const Sizes query_ends = a.integers("actualSeqQLen");
  const Sizes key_ends = a.integers("actualSeqKvLen");
  refuse_unless(!query_ends.empty() && query_ends.size() == key_ends.size(),
                "the layout TND needs actualSeqQLen and actualSeqKvLen, of equal lengths");
  const auto split = [](Sizes ends, Dimensions& whole) {
    Sizes used = ends;
    while (used.size() > 1 && used.back() == 0) used = used.first(used.size() - 1);
    refuse_unless(used[0] >= 0 && std::ranges::is_sorted(used) && used.back() <= whole.length,
                  "the sequence ends ", ends, " are not running totals within ", whole.length,
                  " tokens");
    std::vector<int64_t> lengths = lengths_between(ends);
    whole.batch = std::ssize(lengths);
    whole.length = std::ranges::max(lengths);
    return lengths;
  };
  return {split(query_ends, query), split(key_ends, key)};
}

int64_t total(Sizes lengths) { return std::reduce(lengths.begin(), lengths.end()); }

bool has_shape(const View& view, std::initializer_list<int64_t> sizes) {
  return view.has_shape(sizes);
}

bool on_950() { return operator_settings().chip.family == Family::k950; }

// Tokens after the last sequence are allowed on both sides only if the ends finish with a zero.
void check_unused_tokens(const Arguments& a, const Packing& packing) {
  const bool both_have_some =
      total(packing.queries) < a.sizes("query")[0] && total(packing.keys) < a.sizes("key|keyIn")[0];
  refuse_unless(
      on_950() || !both_have_some ||
          (a.integers("actualSeqQLen").back() == 0 && a.integers("actualSeqKvLen").back() == 0),
      "the sequences leave queries and keys unused, so their ends must finish with 0");
}

void check_band(const Arguments& a, int64_t queries, int64_t keys) {
  // The band of mode 4 starts from the bottom right corner.
  const int64_t shift = a.integer("sparseMode") == 4 ? keys - queries : 0;
  refuse_unless(a.integer("preTokens") > shift - keys && a.integer("nextTokens") > -queries - shift,
                "preTokens and nextTokens put the band outside the ", queries, " by ", keys,
                " scores");
}

// The kernel for packed sequences cannot leave a query without keys.
void check_packed_bands(const Arguments& a, const Packing& packing) {
  const int64_t mode = a.integer("sparseMode");
  const int64_t before = a.integer("preTokens");
  const int64_t after = a.integer("nextTokens");
  std::vector<std::pair<int64_t, int64_t>> sequences;
  for (size_t i = 0; i < packing.queries.size(); ++i) {
    if (packing.queries[i] > 0) sequences.emplace_back(packing.queries[i], packing.keys[i]);
  }
  for (const auto& sequence : sequences) {
    const auto [queries, keys] = sequence;
    const bool is_band = mode == 4 || (mode == 7 && &sequence == &sequences.back()) ||
                         (mode == 8 && &sequence == &sequences.front());
    refuse_unless(queries <= keys || (mode != 3 && mode != 7), "sparseMode ", mode,
                  " with TND needs at least as many keys as queries in each sequence");
    const bool all_see_keys = mode == 0 ? after >= 0 && (keys == 0 || before >= queries - keys)
                                        : !is_band || (before >= 0 && after >= queries - keys);
    refuse_unless(all_see_keys, "with TND, preTokens and nextTokens must leave each query a key");
    if (!is_band || mode == 4) continue;
    refuse_unless(before >= keys && (mode == 8 || after <= 0), "sparseMode ", mode,
                  " needs preTokens of at least ", keys,
                  mode == 7 ? ", and nextTokens of at most 0" : "");
  }
  const bool has_band = mode == 0 || mode == 4 || mode >= 7;
  refuse_unless(!has_band || !a.has("dy") || before > -after,
                "with TND, the gradient needs a band of more than one key");
}

void check_prefix(const Arguments& a, const Dimensions& query, const Dimensions& key,
                  const Packing& packing) {
  const Sizes prefix = a.integers("prefix");
  refuse_unless(std::ssize(prefix) == query.batch, "prefix needs ", query.batch, " lengths");
  if (a.integer("sparseMode") == 5) {
    return refuse_unless(query.batch == 1 || (a.sizes("attenMask").size() == 4 &&
                                              a.sizes("attenMask")[0] == query.batch),
                         "sparseMode 5 needs an attenMask for each sequence");
  }
  for (size_t i = 0; i < prefix.size(); ++i) {
    const int64_t keys = packing.keys.empty() ? key.length : packing.keys[i];
    const int64_t queries = packing.queries.empty() ? query.length : packing.queries[i];
    const int64_t least = std::max<int64_t>(keys - queries, 0);
    refuse_unless(prefix[i] >= least && prefix[i] <= keys, "prefix holds ", prefix[i],
                  ", but needs ", least, " to ", keys);
  }
}

void check_mask(const Arguments& a, const Dimensions& query, const Dimensions& key,
                const Packing& packing) {
  const bool packed = !packing.queries.empty();
  const View* mask = a.tensor("attenMask");
  const int64_t mode = a.integer("sparseMode");
  refuse_unless(mode >= 0 && mode <= (packed ? 8 : 6) && !(packed && mode == 5), "sparseMode ",
                mode, " does not exist for this layout");
  if (mask == nullptr) return;
  const auto [batch, heads, rows, width] = query;
  const int64_t columns = key.length;
  if (mode <= 1 || mode == 5) {
    const bool fits = packed ? has_shape(*mask, {rows, columns})
                             : has_shape(*mask, {rows, columns}) ||
                                   has_shape(*mask, {1, 1, rows, columns}) ||
                                   has_shape(*mask, {batch, 1, rows, columns}) ||
                                   has_shape(*mask, {batch, heads, rows, columns});
    refuse_unless(fits, "attenMask is ", *mask,
                  ", but must be [S1, S2], [1, 1, S1, S2], [B, 1, S1, S2] or ",
                  "[B, N, S1, S2] with B=", batch, ", N=", heads, ", S1=", rows, ", S2=", columns);
  } else {
    const int64_t height = mode == 6 ? 3072 : 2048;
    refuse_unless(has_shape(*mask, {height, 2048}), "attenMask is ", *mask, ", but sparseMode ",
                  mode, " takes the compressed mask of shape [", height, ", 2048]");
  }
  if (mode == 5 || mode == 6) check_prefix(a, query, key, packing);
  if (mode == 0 || mode == 4) {
    refuse_unless(a.integer("preTokens") >= -a.integer("nextTokens"),
                  "preTokens and nextTokens leave no key between them");
    if (!packed) check_band(a, rows, columns);
  }
  if (packed) check_packed_bands(a, packing);
}

void check_pse(const Arguments& a, const Dimensions& query, const Dimensions& key,
               const Packing& packing, int64_t scores) {
  const View* pse = a.tensor("realShift|pseShift");
  if (pse == nullptr) return;
  const auto [batch, heads, rows, width] = query;
  const auto has_rows = [&](int64_t count) {
    return has_shape(*pse, {query.batch, query.heads, count, key.length}) ||
           has_shape(*pse, {1, query.heads, count, key.length});
  };
  const int64_t mode = a.integer("sparseMode");
  if (packing.queries.empty()) {
    if (has_rows(rows) || has_rows(1)) return;
    refuse_unless(
        rows > kAlibiRows && has_rows(kAlibiRows), "pse is ", *pse,
        ", but must be [B or 1, N, S1 or 1, S2], or have 1024 rows for a longer S1, with B=", batch,
        ", N=", heads, ", S1=", rows, ", S2=", key.length);
  } else {
    refuse_unless(mode <= 6, "sparseMode ", mode, " takes no pse");
    refuse_unless(std::ranges::min(packing.queries) > 0, "pse takes no empty sequence");
    const int64_t one_row_each = heads * total(packing.keys);
    const bool flat = pse->rank > 0 && pse->sizes()[0] == pse->numel;
    if (flat && (pse->numel == scores || pse->numel == one_row_each)) return;
    refuse_unless(has_rows(kAlibiRows), "pse is ", *pse, ", but with TND must be [", scores, "], [",
                  one_row_each, "] or [", batch, " or 1, ", heads, ", 1024, ", key.length, "]");
  }
  const bool causal = mode == 2 || mode == 3 || (mode == 0 && a.integer("nextTokens") == 0);
  refuse_unless(
      causal && a.tensor("attenMask") && rows == key.length && packing.queries == packing.keys,
      "a compressed ALiBi pse needs as many queries as keys, and a causal attenMask: sparseMode 2 "
      "or 3, or 0 with nextTokens 0");
}

// Checks the tensors that the forward pass writes and the backward pass reads.
void check_outputs(const Arguments& a, const Dimensions& query, int64_t value_width) {
  const int64_t softmaxes = query.batch * query.heads * query.length;
  for (const ParameterName name : ParameterNames{"softmaxMax", "softmaxSum"}) {
    const View* statistic = nonempty(a, name);
    refuse_unless(statistic != nullptr && statistic->numel == softmaxes * 8, name,
                  " needs 8 numbers for each of the ", softmaxes, " softmaxes");
  }
  const Sizes sizes = a.tensor("query")->sizes();
  std::vector<int64_t> wanted(sizes.begin(), sizes.end());
  wanted.back() = wanted.back() / query.width * value_width;
  const View* out = nonempty(a, "dy|attentionOut");
  refuse_unless(out != nullptr && out->has_shape(wanted),
                "the attention's output and its gradient need the shape ", Sizes(wanted));
}

// Checks the limits that CANN tests only while it tiles the kernel.
void check_tiling(const Arguments& a, const Dimensions& query, const Dimensions& key,
                  const Packing& packing) {
  constexpr int64_t kLongest = 1 << 20;
  refuse_unless(query.length <= kLongest && key.length <= kLongest, "a sequence has ",
                std::max(query.length, key.length), " tokens, but may have ", kLongest);
  refuse_unless(query.heads <= 256, "headNum is ", query.heads, ", but may be 256");
  const double keep = a.real("keepProb");
  refuse_unless(keep > 0 && keep <= 1, "keepProb is ", keep, ", but must lie in (0, 1]");
  const bool packed = !packing.queries.empty();
  if (packed) check_unused_tokens(a, packing);
  const int64_t scores =
      query.heads * (packed ? std::inner_product(packing.queries.begin(), packing.queries.end(),
                                                 packing.keys.begin(), int64_t{0})
                            : query.batch * query.length * key.length);
  const View* bits = a.tensor("dropMask");
  refuse_unless(keep == 1 || scores == 0 || (bits != nullptr && bits->numel * 8 >= scores),
                "dropMask needs a bit for each of the ", scores, " scores");
  refuse_unless(!on_950() || bits == nullptr || keep < 1, "dropMask needs a keepProb below 1");
  check_mask(a, query, key, packing);
  check_pse(a, query, key, packing, scores);
}

void check_flash(const Arguments& a) {
  const std::string_view layout = a.text("inputLayout");
  const bool packed = a.has("actualSeqQLen");
  refuse_unless(packed ? layout == "TND"
                       : layout == "BSH" || layout == "SBH" || layout == "BSND" || layout == "BNSD",
                "inputLayout is ", layout, ", but must be ",
                packed ? "TND" : "BSH, SBH, BSND or BNSD");
  const int64_t heads = a.integer("headNum");
  refuse_unless(heads >= 1, "headNum is ", heads, ", but must be positive");
  refuse_unless(a.tensor("paddingMask") == nullptr, "paddingMask is reserved and must be null");
  refuse_unless(a.integer("pseType", 1) == 1, "a pseType other than 1 is not emulated");
  for (const ParameterName name : ParameterNames{"softmaxOutLayout", "softmaxInLayout"}) {
    refuse_unless(a.text(name).empty() || a.text(name) == "same_as_input", name, " is ",
                  a.text(name), ", but must be same_as_input or empty");
  }

  const std::array views{nonempty(a, "query"), nonempty(a, "key|keyIn"), nonempty(a, "value")};
  // Without keys the tiling checks nothing more, and the kernel writes zeros.
  if (views[1] == nullptr && views[2] == nullptr) return;
  for (const View* view : views) {
    refuse_unless(view != nullptr, "query and value must not be empty unless key is too");
  }
  Dimensions query = dimensions(*views[0], layout, heads, 0);
  Dimensions key = dimensions(*views[1], layout, 0, query.width);
  const Dimensions value = dimensions(*views[2], layout, key.heads, 0);
  refuse_unless(query.heads == heads && heads % key.heads == 0 && query.batch == key.batch &&
                    query.width == key.width && key.width >= value.width &&
                    key.batch == value.batch && key.heads == value.heads &&
                    key.length == value.length,
                "query ", *views[0], ", key ", *views[1], " and value ", *views[2],
                " do not fit together as ", layout, " with ", heads, " heads");
  refuse_unless(query.width <= 768, "a head has ", query.width, " elements, but may have 768");
  check_outputs(a, query, value.width);

  const Packing packing = packed ? unpack(a, query, key) : Packing();
  try {
    check_tiling(a, query, key, packing);
  } catch (const Error& error) {
    // Before CANN 9.0, only the gradient's entries look at the tiling's status.
    if (!a.has("dy") && operator_settings().cann_release < 9.0) throw LateRefusal(error.what());
    fail(ACLNN_ERR_PARAM_NULLPTR, error.what());
  }
}

void check_block_sparse(const Arguments& a) {
  const std::string_view layout = a.text("qInputLayout");
  refuse_unless(layout == "TND" || layout == "BNSD", "qInputLayout is ", layout,
                ", but must be TND or BNSD. The 950's BSND is not emulated");
  refuse_unless(nonempty(a, "query") && nonempty(a, "key"), "query and key must not be empty");
  const Dimensions query = dimensions(*a.tensor("query"), layout, 0, 0);
  const Dimensions key = dimensions(*a.tensor("key"), layout, 0, 0);
  const int64_t key_heads = a.integer("numKeyValueHeads");
  refuse_unless(query.batch == key.batch && key.heads == key_heads && query.heads % key_heads == 0,
                "query ", *a.tensor("query"), " and key ", *a.tensor("key"),
                " do not fit together with numKeyValueHeads ", key_heads);

  const std::array lengths{a.integers("actualSeqLengths"), a.integers("actualSeqLengthsKv")};
  const bool packed = layout == "TND";
  const int64_t batch = packed ? std::ssize(lengths[0]) : query.batch;
  const View& mask = *a.tensor("blockSparseMask");
  refuse_unless(mask.rank == 4 && mask.sizes()[0] == batch && mask.sizes()[1] == query.heads,
                "blockSparseMask is ", mask, ", but needs 4 dimensions that start with ", batch,
                " and ", query.heads);
  const Sizes block = a.integers("blockShape");
  for (const size_t side : {0, 1}) {
    const Sizes given = lengths[side];
    const int64_t tokens = side == 0 ? query.length : key.length;
    const int64_t longest = given.empty() ? tokens : std::ranges::max(given);
    refuse_unless(given.empty() || (std::ssize(given) == batch && std::ranges::min(given) >= 0 &&
                                    longest <= tokens && (!packed || total(given) <= tokens)),
                  given, " are not the lengths of ", batch, " sequences within ", tokens,
                  " tokens");
    const int64_t size = block.empty() ? kDefaultBlock : block[side];
    const auto blocks = [&](int64_t length) { return length / size + (length % size > 0 ? 1 : 0); };
    const int64_t found = mask.sizes()[2 + side];
    refuse_unless(found == blocks(longest) || (!packed && found == blocks(tokens)),
                  "blockSparseMask is ", mask, ", but the ", side == 0 ? "queries" : "keys",
                  " make ", blocks(longest), " blocks");
  }
}

void check_update(const Arguments& a) {
  for (const ParameterName name : ParameterNames{"lse", "local"}) {
    const auto parts = a.tensors(name);
    for (const aclTensor* part : parts) {
      refuse_unless(part->view.has_shape(parts[0]->view.sizes()), a.declared_name(name),
                    " holds both ", parts[0]->view, " and ", part->view);
    }
  }
}

}  // namespace
}  // namespace attention

CHECK_ARGUMENTS(FlashAttentionScore, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionScoreV3, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionVarLenScore, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionVarLenScoreV4, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionVarLenScoreV5, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionScoreGrad, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionScoreGradV3, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionUnpaddingScoreGrad, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionUnpaddingScoreGradV4, attention::check_flash);
CHECK_ARGUMENTS(FlashAttentionUnpaddingScoreGradV5, attention::check_flash);
CHECK_ARGUMENTS(BlockSparseAttention, attention::check_block_sparse);
CHECK_ARGUMENTS(BlockSparseAttentionGrad, attention::check_block_sparse);
CHECK_ARGUMENTS(AttentionUpdate, attention::check_update);

}  // namespace emu
