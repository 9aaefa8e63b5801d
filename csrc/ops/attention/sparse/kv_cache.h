// Finds the keys that each query of sparse attention sees, and their locations in the KV cache. The
// sequence lengths stay on the device, and so does everything that is computed from them.
#pragma once

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/argument_checks.h"
#include "csrc/ops/attention/sparse/schemas.h"

namespace npu {

// Indices into keys of the shape [pages, slots, ...]. In a padded batch each sequence is one page,
// and packed sequences share a single page.
struct KeyLocations {
  Tensor page, slot, masked;  // [queries, keys]

  // Returns [queries, keys, head size], with zeros for the masked keys.
  Tensor read(In keys) const {
    return at::index(paged(keys), indices()).masked_fill_(masked.unsqueeze(2), 0);
  }

  void add(Out keys, In values) const {
    paged(keys).index_put_(indices(), values.masked_fill(masked.unsqueeze(2), 0),
                           /*accumulate=*/true);
  }

 private:
  static Tensor paged(In keys) { return (keys.dim() == 3 ? keys.unsqueeze(0) : keys).squeeze(2); }
  c10::List<std::optional<Tensor>> indices() const {
    return c10::List<std::optional<Tensor>>({page, slot});
  }
};

class SparseKvCache {
 public:
  static constexpr int64_t kCausal = 3;

  // Checks `query` and `key` against the arguments that describe them.
  explicit SparseKvCache(SparseArguments a, int64_t mode_if_none = kCausal)
      : query_(a.tensor("query")),
        key_(a.tensor("key")),
        packed_(a.choice("layout|layout_query", {"BSND", "TND"}) == 1),
        mode_(a.integer("sparse_mode", mode_if_none)) {
    const int64_t layout = a.choice("layout|layout_key|layout_kv", {"BSND", "TND", "PA_BSND"});
    const bool paged = layout == 2;
    a.check(paged || (layout == 1) == packed_, "query and key must have the same layout");
    a.check_rank("query", packed_ ? 3 : 4, packed_ ? 3 : 4);
    a.check_rank("key", layout == 1 ? 3 : 4, layout == 1 ? 3 : 4);
    a.check(query_.sym_numel() > 0 && key_.sym_numel() > 0, "query and key must not be empty");
    a.check(key_.sym_size(-2) == 1, "key must have one head");
    a.check(layout != 0 || key_.sym_size(0) == query_.sym_size(0),
            "query and key must have the same batch size");
    a.check(mode_ == 0 || mode_ == kCausal, "sparse_mode must be 0 or 3, but is ", mode_);
    if (mode_ == kCausal) a.accept({"pre_tokens", "next_tokens"});  // only other modes use them

    query_lengths_ = lengths(a.arg("actual_seq_qlen|actual_seq_lengths_query"));
    key_lengths_ = lengths(
        a.arg("actual_seq_klen|actual_seq_kvlen|actual_seq_lengths_key|actual_seq_lengths_kv"));
    a.check(!packed_ || query_lengths_.defined(), "the layout TND needs the queries' lengths");
    a.check(layout == 0 || key_lengths_.defined(), "this layout needs the keys' lengths");
    const SymInt batch = packed_ ? query_lengths_.sym_numel() : query_.sym_size(0);
    for (In given : {query_lengths_, key_lengths_}) {
      a.check(!given.defined() || (given.dim() == 1 && given.sym_numel() == batch && batch > 0),
              "there must be a length for each of the ", batch, " sequences");
    }
    a.check(a.given("block_table") == paged, "block_table goes with the layout PA_BSND");
    a.check_rank("block_table", 2, 2);
    if (paged)
      table_ = expect(a.arg("block_table"), kInt32, with_size(a.tensor("block_table"), 0, batch));
  }

  // The shape of query, or of key, with `rest` in place of its last two dimensions.
  Shape query_shape(c10::SymIntArrayRef rest) const { return with_heads(query_, rest); }
  Shape key_shape(c10::SymIntArrayRef rest) const { return with_heads(key_, rest); }

  // The largest number of keys that a sequence can have.
  int64_t capacity() const { return key_.size(-3) * (table_.defined() ? table_.size(1) : 1); }

  // Calls work(part, locations) for chunks of queries, which are small enough that `width` elements
  // for each key take little memory. `picked` has a row of key indices for each query. part(tensor)
  // returns the chunk's rows of a contiguous tensor whose leading dimensions are those of the
  // query.
  void for_each_chunk(In picked, int64_t width, const auto& work) const {
    const Tensor tokens = at::arange(picked.size(0), query_.options().dtype(at::kLong));
    const int64_t padded = query_.size(-3);
    const Tensor sequence = packed_ ? at::searchsorted(query_lengths_.to(at::kLong), tokens,
                                                       /*out_int32=*/false, /*right=*/true)
                                          .clamp_max(query_lengths_.numel() - 1)
                                    : at::floor_divide(tokens, padded);
    const Span queries = span_of(query_, query_lengths_, sequence);
    const Span keys = span_of(key_, key_lengths_, sequence);
    const Tensor later = queries.count - 1 - (packed_ ? tokens - queries.first : tokens % padded);
    const Tensor fit =
        lengths_fit(query_, query_lengths_, padded) & lengths_fit(key_, key_lengths_, capacity());
    assert_all(fit,
               "The lengths of the sequences must be from 0 to what query, key or block_table has "
               "room for, and in the layout TND they must not decrease");
    const Tensor visible =
        (mode_ == kCausal ? keys.count - later : keys.count) * ((later >= 0) & fit);

    const int64_t step =
        std::max<int64_t>((1 << 24) / std::max<int64_t>(picked.size(1) * width, 1), 1);
    for (int64_t first = 0; first < picked.size(0); first += step) {
      const auto chunk = [&](In rows) { return rows.slice(0, first, first + step); };
      const auto column = [&](In values) { return chunk(values).unsqueeze(1); };
      const Tensor seen = (chunk(picked) >= 0) & (chunk(picked) < column(visible));
      Tensor slot = (chunk(picked) + column(keys.first)) * seen;
      Tensor page = key_.dim() == 3 ? at::zeros_like(slot) : column(sequence) * seen;
      if (table_.defined()) {
        const Tensor rows = table_.index_select(0, chunk(sequence));
        page = rows.gather(1, at::floor_divide(slot, key_.size(1))).to(at::kLong) * seen;
        page.masked_fill_(page < 0, key_.size(0));  // fails instead of wrapping around
        slot = slot % key_.size(1);
      }
      work([&](In tensor) { return chunk(tensor.flatten(0, query_.dim() - 3)); },
           KeyLocations{page, slot, seen.logical_not()});
    }
  }

 private:
  struct Span {
    Tensor first, count;
  };

  // Returns the start and the length of each token's sequence. For packed sequences, `lengths`
  // holds their cumulative ends.
  static Span span_of(In tensor, In lengths, In sequence) {
    const Tensor zero = at::zeros_like(sequence);
    if (!lengths.defined()) return {zero, zero + tensor.size(1)};
    const auto of = [&](In index) { return lengths.index_select(0, index).to(at::kLong); };
    if (tensor.dim() == 4) return {zero, of(sequence)};
    const Tensor first = of((sequence - 1).clamp_min(0)) * (sequence > 0);
    return {first, of(sequence) - first};
  }

  static Tensor lengths_fit(In tensor, In lengths, int64_t limit) {
    if (!lengths.defined()) return tensor.new_ones({}, at::kBool);
    const Tensor inside = is_between(lengths, 0, limit).all();
    return tensor.dim() == 4 ? inside : inside & (lengths.diff() >= 0).all();
  }

  static Shape with_heads(In tensor, c10::SymIntArrayRef rest) {
    Shape shape(tensor.sym_sizes().slice(0, tensor.dim() - 2));
    shape.append(rest.begin(), rest.end());
    return shape;
  }

  Tensor lengths(NamedArgument argument) const {
    if (!argument.value().isList()) return expect(argument, kInt32);
    if (!argument.given()) return {};
    const IntArrayRef listed = *argument.integers();
    const OperatorCall call = argument.call();
    if (call.is_meta()) return call.result({SymInt(std::ssize(listed))}, at::kLong);
    return at::tensor(listed, at::kLong).to(query_.device());
  }

  Tensor query_, key_;
  bool packed_;
  int64_t mode_;
  Tensor query_lengths_, key_lengths_, table_;
};

}  // namespace npu
