// What attention for training refuses, beyond limits/attention.ini.
#include <algorithm>
#include <numeric>

#include "emulator/opapi/handles.h"
#include "emulator/opapi/validate.h"
#include "emulator/ops/attention/flash_problem.h"

namespace emu::attention {
namespace {

// The operators of this family order their parameters differently, so these go by name.
class Call {
 public:
  Call(const aclnn::Declaration& declared, const Word* arguments) {
    std::string_view rest = declared.parameters;
    for (; count_ < declared.kinds.size(); ++count_) {
      const std::string_view parameter = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), parameter.size() + 1));
      entries_[count_] = {parameter.substr(parameter.rfind(' ') + 1), arguments[count_]};
    }
  }

  // The first parameter whose name starts so; zero if there is none.
  template <class T>
  T get(std::string_view name) const {
    for (size_t i = 0; i < count_; ++i) {
      if (entries_[i].first.starts_with(name)) return aclnn::from_word<T>(entries_[i].second);
    }
    return T{};
  }

  const View* tensor(std::string_view name) const {
    const auto* handle = get<const aclTensor*>(name);
    return handle != nullptr && handle->view.numel > 0 ? &handle->view : nullptr;
  }

  std::string_view text(std::string_view name) const {
    const auto* letters = get<const char*>(name);
    return letters != nullptr ? letters : "";
  }

  Sizes integers(std::string_view name) const {
    const auto* handle = get<const aclIntArray*>(name);
    return handle != nullptr ? Sizes(handle->items) : Sizes();
  }

 private:
  std::array<std::pair<std::string_view, Word>, aclnn::kMaxParameters> entries_;
  size_t count_ = 0;
};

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

// Turns the totals in the dimensions into the count of sequences and their longest lengths.
Packing unpack(const Call& call, Dimensions& query, Dimensions& key) {
  const Sizes query_ends = call.integers("actualSeqQLen");
  const Sizes key_ends = call.integers("actualSeqKvLen");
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

void check_mask(const Call& call, const Dimensions& query, const Dimensions& key, bool packed) {
  const View* mask = call.tensor("attenMask");
  const auto mode = call.get<int64_t>("sparseMode");
  refuse_unless(mode >= 0 && mode <= (packed ? 8 : 6) && !(packed && mode == 5), "sparseMode ",
                mode, " does not exist for this layout");
  if (mask == nullptr) return;
  const auto [batch, heads, rows, width] = query;
  const int64_t columns = key.length;
  if (mode <= 1 || mode == 5) {
    const bool fits =
        packed ? mask->rank == 2 && mask->sizes()[0] >= rows && mask->sizes()[1] >= columns
               : has_shape(*mask, {rows, columns}) || has_shape(*mask, {1, 1, rows, columns}) ||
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
  if (mode == 5 || mode == 6) {
    refuse_unless(std::ssize(call.integers("prefix")) == batch, "prefix needs ", batch, " lengths");
  }
  if (mode == 0 || mode == 4) {
    refuse_unless(call.get<int64_t>("preTokens") >= -call.get<int64_t>("nextTokens"),
                  "preTokens and nextTokens leave no key between them");
  }
}

void check_shift(const Call& call, const Dimensions& query, const Dimensions& key,
                 const Packing& packing, int64_t scores) {
  const View* shift = call.tensor("realShift") ? call.tensor("realShift") : call.tensor("pseShift");
  if (shift == nullptr) return;
  const auto [batch, heads, rows, width] = query;
  const auto has_rows = [&](int64_t count) {
    return has_shape(*shift, {query.batch, query.heads, count, key.length}) ||
           has_shape(*shift, {1, query.heads, count, key.length});
  };
  const auto mode = call.get<int64_t>("sparseMode");
  if (packing.queries.empty()) {
    if (has_rows(rows) || has_rows(1)) return;
    refuse_unless(
        rows > kAlibiRows && has_rows(kAlibiRows), "pse is ", *shift,
        ", but must be [B or 1, N, S1 or 1, S2], or have 1024 rows for a longer S1, with B=", batch,
        ", N=", heads, ", S1=", rows, ", S2=", key.length);
  } else {
    refuse_unless(mode <= 6, "sparseMode ", mode, " takes no pse");
    refuse_unless(std::ranges::min(packing.queries) > 0, "pse takes no empty sequence");
    const int64_t one_row_each = heads * total(packing.keys);
    const bool flat = shift->rank > 0 && shift->sizes()[0] == shift->numel;
    if (flat && (shift->numel == scores || shift->numel == one_row_each)) return;
    refuse_unless(has_rows(kAlibiRows), "pse is ", *shift, ", but with TND must be [", scores,
                  "], [", one_row_each, "] or [", batch, " or 1, ", heads, ", 1024, ", key.length,
                  "]");
  }
  const bool causal = mode == 2 || mode == 3 || (mode == 0 && call.get<int64_t>("nextTokens") == 0);
  refuse_unless(
      causal && call.tensor("attenMask") && rows == key.length && packing.queries == packing.keys,
      "a compressed ALiBi pse needs as many queries as keys, and a causal attenMask: sparseMode 2 "
      "or 3, or 0 with nextTokens 0");
}

// The tensors that the forward pass writes, and the gradient reads.
void check_results(const Call& call, const Dimensions& query, int64_t value_width) {
  const int64_t softmaxes = query.batch * query.heads * query.length;
  for (const char* name : {"softmaxMax", "softmaxSum"}) {
    const View* statistic = call.tensor(name);
    refuse_unless(statistic != nullptr && statistic->numel == softmaxes * 8, name,
                  " needs 8 numbers for each of the ", softmaxes, " softmaxes");
  }
  const Sizes sizes = call.tensor("query")->sizes();
  std::vector<int64_t> wanted(sizes.begin(), sizes.end());
  wanted.back() = wanted.back() / query.width * value_width;
  const View* out = call.tensor("dy") ? call.tensor("dy") : call.tensor("attentionOut");
  refuse_unless(out != nullptr && out->has_shape(wanted),
                "the attention's output and its gradient need the shape ", Sizes(wanted));
}

// What CANN leaves to the kernel's tiling.
void check_tiling(const Call& call, const Dimensions& query, const Dimensions& key,
                  const Packing& packing) {
  constexpr int64_t kLongest = 1 << 20;
  refuse_unless(query.length <= kLongest && key.length <= kLongest, "a sequence has ",
                std::max(query.length, key.length), " tokens, but may have ", kLongest);
  const bool packed = !packing.queries.empty();
  const int64_t scores =
      query.heads * (packed ? std::inner_product(packing.queries.begin(), packing.queries.end(),
                                                 packing.keys.begin(), int64_t{0})
                            : query.batch * query.length * key.length);
  const View* bits = call.tensor("dropMask");
  refuse_unless(call.get<double>("keepProb") == 1 || scores == 0 ||
                    (bits != nullptr && bits->numel * 8 >= scores),
                "dropMask needs a bit for each of the ", scores, " scores");
  check_mask(call, query, key, packed);
  check_shift(call, query, key, packing, scores);
}

}  // namespace

void check_flash(const aclnn::Declaration& declared, const Word* arguments) {
  const Call call(declared, arguments);
  const std::string_view layout = call.text("inputLayout");
  const bool packed = declared.parameters.find("actualSeqQLen") != std::string_view::npos;
  refuse_unless(packed ? layout == "TND"
                       : layout == "BSH" || layout == "SBH" || layout == "BSND" || layout == "BNSD",
                "inputLayout is ", layout, ", but must be ",
                packed ? "TND" : "BSH, SBH, BSND or BNSD");
  const auto heads = call.get<int64_t>("headNum");
  refuse_unless(heads >= 1 && heads <= 256, "headNum is ", heads, ", but must be 1 to 256");
  const auto keep = call.get<double>("keepProb");
  refuse_unless(keep > 0 && keep <= 1, "keepProb is ", keep, ", but must lie in (0, 1]");
  refuse_unless(call.tensor("paddingMask") == nullptr, "paddingMask is reserved and must be null");
  refuse_unless(declared.parameters.find("pseType") == std::string_view::npos ||
                    call.get<int64_t>("pseType") == 1,
                "a pseType other than 1 is not emulated");
  for (const char* name : {"softmaxOutLayout", "softmaxInLayout"}) {
    refuse_unless(call.text(name).empty() || call.text(name) == "same_as_input", name, " is ",
                  call.text(name), ", but must be same_as_input or empty");
  }

  const std::array views{call.tensor("query"), call.tensor("key"), call.tensor("value")};
  for (const View* view : views) {
    refuse_unless(view != nullptr, "query, key and value must not be empty");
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
  check_results(call, query, value.width);

  const Packing packing = packed ? unpack(call, query, key) : Packing();
  try {
    check_tiling(call, query, key, packing);
  } catch (const Error& error) {
    // Only the gradient's entries look at the tiling's status.
    if (call.tensor("dy") != nullptr) throw;
    throw LateRefusal(error.what());
  }
}

void check_block_sparse(const aclnn::Declaration& declared, const Word* arguments) {
  const Call call(declared, arguments);
  const std::string_view layout = call.text("qInputLayout");
  refuse_unless(layout == "TND" || layout == "BNSD", "qInputLayout is ", layout,
                ", but must be TND or BNSD. The 950's BSND is not emulated");
  refuse_unless(call.tensor("query") && call.tensor("key"), "query and key must not be empty");
  const Dimensions query = dimensions(*call.tensor("query"), layout, 0, 0);
  const Dimensions key = dimensions(*call.tensor("key"), layout, 0, 0);
  const auto key_heads = call.get<int64_t>("numKeyValueHeads");
  refuse_unless(query.batch == key.batch && key.heads == key_heads && query.heads % key_heads == 0,
                "query ", *call.tensor("query"), " and key ", *call.tensor("key"),
                " do not fit together with numKeyValueHeads ", key_heads);

  const std::array lengths{call.integers("actualSeqLengthsOptional"),
                           call.integers("actualSeqLengthsKv")};
  const bool packed = layout == "TND";
  const int64_t batch = packed ? std::ssize(lengths[0]) : query.batch;
  const View& mask = *call.tensor("blockSparseMask");
  refuse_unless(mask.rank == 4 && mask.sizes()[0] == batch && mask.sizes()[1] == query.heads,
                "blockSparseMask is ", mask, ", but needs 4 dimensions that start with ", batch,
                " and ", query.heads);
  const Sizes block = call.integers("blockShape");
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

void check_update(const aclnn::Declaration& declared, const Word* arguments) {
  const Call call(declared, arguments);
  for (const char* name : {"lse", "localOut"}) {
    const auto& parts = call.get<const aclTensorList*>(name)->items;
    for (const aclTensor* part : parts) {
      refuse_unless(part->view.has_shape(parts[0]->view.sizes()), name, " holds both ",
                    parts[0]->view, " and ", part->view);
    }
  }
}

}  // namespace emu::attention
