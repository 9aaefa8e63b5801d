// The backward passes and the quantized forms of sparse attention, decomposed into ATen operators.
#include <cmath>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/attention/sparse/kv_cache.h"

namespace npu {
namespace {

constexpr Dtypes kBytes{"INT8, FLOAT8_E4M3FN or HIFLOAT8",
                        {at::kChar, at::kFloat8_e4m3fn, at::kByte}};

Tensor to_float(In tensor) { return tensor.to(at::kFloat); }
Tensor float_zeros_like(In tensor) {
  return at::zeros(tensor.sizes(), tensor.options().dtype(at::kFloat));
}
Tensor long_range(int64_t end, In model) {
  return at::arange(end, model.options().dtype(at::kLong));
}

using SparseIndicesArguments = Arguments<kLightningIndexerGrad, kSparseLightningIndexerGradKlLoss,
                                         kSparseFlashAttentionGrad, kKvQuantSparseFlashAttention>;

// The argument sparse_indices, which holds the indices of the selected blocks of keys.
class SparseIndices {
 public:
  SparseIndices(SparseIndicesArguments a, const SparseKvCache& cache)
      : indices_(a.tensor("sparse_indices")), block_(a.integer("sparse_block_size", 1)) {
    a.check_rank("sparse_indices", 2, 4);
    const bool headless = indices_.dim() < a.tensor("query").dim();
    expect(a.arg("sparse_indices"), kInt32,
           headless ? cache.query_shape({count()}) : cache.query_shape({1, count()}));
    a.check(count() > 0, "sparse_indices is empty");
    a.check(block_ >= 1 && block_ <= 128, "sparse_block_size must be from 1 to 128");
  }

  SymInt count() const { return indices_.sym_size(-1); }

  // Returns the indices of the selected keys, as [queries, keys].
  Tensor keys() const {
    Tensor blocks = indices_.flatten(0, -2);
    if (block_ == 1) return blocks;
    return (blocks.unsqueeze(2) * block_ + long_range(block_, blocks)).flatten(1);
  }

 private:
  Tensor indices_;
  int64_t block_;
};

// Accumulates the indexer's gradients. Its score for a key is a weighted sum, over its heads, of
// relu(query . key).
struct IndexerGradients {
  IndexerGradients(Arguments<kLightningIndexerGrad, kSparseLightningIndexerGradKlLoss> a,
                   const SparseKvCache& cache)
      : query(expect(a.arg("query_index|query"), kHalves)) {
    a.check_rank("query_index|query", 3, 4);
    const SymInt heads = query.sym_size(-2);
    const SymInt width = query.sym_size(-1);
    expect(a.arg("query_index|query"), kHalves, cache.query_shape({heads, width}));
    key = expect(a.arg("key_index|key"), dtype_of(query), cache.key_shape({1, width}));
    weights = expect(a.arg("weights"), kFloats, cache.query_shape({heads}));
    grad_query = a.result_like(query);
    grad_key = a.result_like(key);
    grad_weights = a.result_like(weights);
    if (!a.is_meta()) key_sums = float_zeros_like(key);
  }

  // `grad_of` takes the scores of a chunk of queries, and returns their gradient.
  void add(const auto& part, const KeyLocations& locations, const auto& grad_of) const {
    const Tensor queries = to_float(part(query));
    const Tensor keys = to_float(locations.read(key));
    const Tensor head_weights = to_float(part(weights)).unsqueeze(2);
    const Tensor matches = queries.bmm(keys.mT()).relu();
    const Tensor grad =
        grad_of((matches * head_weights).sum(1)).masked_fill(locations.masked, 0).unsqueeze(1);
    const Tensor grad_matches = grad * head_weights * (matches > 0);
    part(grad_weights).copy_((grad * matches).sum(2));
    part(grad_query).copy_(grad_matches.bmm(keys));
    locations.add(key_sums, grad_matches.mT().bmm(queries));
  }

  Results finish() const {
    if (key_sums.defined()) grad_key.copy_(key_sums);
    return {grad_query, grad_key, grad_weights};
  }

  Tensor query, key, weights;
  Tensor grad_query, grad_key, grad_weights, key_sums;
};

Results indexer_backward(Arguments<kLightningIndexerGrad> a) {
  const SparseKvCache cache(a, /*mode_if_none=*/0);
  const SparseIndices selected(a, cache);
  const IndexerGradients gradients(a, cache);
  const bool headless = a.tensor("dy").dim() < gradients.query.dim();
  In dy = expect(
      a.arg("dy"), kFloats,
      headless ? cache.query_shape({selected.count()}) : cache.query_shape({1, selected.count()}));
  if (a.is_meta()) return gradients.finish();
  cache.for_each_chunk(selected.keys(), gradients.key.size(-1),
                       [&](const auto& part, const KeyLocations& locations) {
                         gradients.add(part, locations, [&](In /*scores*/) {
                           return to_float(part(dy)).flatten(1);
                         });
                       });
  return gradients.finish();
}

// Recomputes the attention probabilities of a forward pass from its softmax statistics.
struct RecomputedAttention {
  RecomputedAttention(Arguments<kSparseLightningIndexerGradKlLoss, kSparseFlashAttentionGrad> a,
                      const SparseKvCache& cache)
      : query(expect(a.arg("query"), kHalves)), scale(a.real("scale_value")) {
    const SymInt heads = query.sym_size(-2);
    key = expect(a.arg("key"), dtype_of(query), cache.key_shape({1, query.sym_size(-1)}));
    a.check(a.given("query_rope") == a.given("key_rope"), "query_rope and key_rope go together");
    a.check_rank("query_rope", 3, 4);
    const SymInt rope = a.given("query_rope") ? a.tensor("query_rope").sym_size(-1) : 0;
    query_rope = expect(a.arg("query_rope"), dtype_of(query), cache.query_shape({heads, rope}));
    key_rope = expect(a.arg("key_rope"), dtype_of(query), cache.key_shape({1, rope}));
    Shape rows = cache.query_shape({heads});
    rows.insert(rows.end() - 2, SymInt(1));
    max = expect(a.arg("softmax_max"), kFloats, rows).squeeze(-3).unsqueeze(-1);
    sum = expect(a.arg("softmax_sum"), kFloat32, rows).squeeze(-3).unsqueeze(-1);
  }

  Tensor queries(const auto& part) const {
    return to_float(query_rope.defined() ? at::cat({part(query), part(query_rope)}, 2)
                                         : part(query));
  }

  Tensor keys(const KeyLocations& locations) const {
    const Tensor plain = locations.read(key);
    return to_float(key_rope.defined() ? at::cat({plain, locations.read(key_rope)}, 2) : plain);
  }

  // Returns [queries, heads, keys].
  Tensor probabilities(const auto& part, const KeyLocations& locations, In keys) const {
    const Tensor scores = queries(part).bmm(keys.mT()) * scale;
    return ((scores - part(max)).exp() / part(sum)).masked_fill(locations.masked.unsqueeze(1), 0);
  }

  Tensor query, key, query_rope, key_rope, max, sum;
  double scale;
};

Results sparse_indexer_loss(Arguments<kSparseLightningIndexerGradKlLoss> a) {
  constexpr double kLeastProbability = 1e-8;
  const SparseKvCache cache(a);
  const SparseIndices selected(a, cache);
  const RecomputedAttention attention(a, cache);
  const IndexerGradients gradients(a, cache);
  const Tensor loss = a.result({SymInt(1)}, at::kFloat);
  a.refuse_unread();
  const auto add_chunk = [&](const auto& part, const KeyLocations& locations) {
    const Tensor target =
        attention.probabilities(part, locations, attention.keys(locations)).mean(1);
    gradients.add(part, locations, [&](In scores) {
      const Tensor predicted = scores.masked_fill(locations.masked, -INFINITY)
                                   .softmax(1)
                                   .masked_fill(locations.masked, 0);
      const Tensor ratio =
          target.clamp_min(kLeastProbability) / predicted.clamp_min(kLeastProbability);
      loss.add_((target * ratio.log()).sum());
      return predicted - target;
    });
  };
  if (!a.is_meta()) {
    loss.zero_();
    cache.for_each_chunk(selected.keys(), attention.key.size(-1), add_chunk);
  }
  Results results = gradients.finish();
  results.emplace_back(loss);
  return results;
}

Results sparse_attention_backward(Arguments<kSparseFlashAttentionGrad> a) {
  const SparseKvCache cache(a);
  const SparseIndices selected(a, cache);
  const RecomputedAttention attention(a, cache);
  In query = attention.query;
  In value = expect(a.arg("value"), dtype_of(query), attention.key.sym_sizes());
  In out = expect(a.arg("out"), dtype_of(query), query.sym_sizes());
  In grad_out = expect(a.arg("d_out"), dtype_of(query), query.sym_sizes());
  a.accept({"attention_mode"});  // there is only one mode
  const bool has_rope = attention.query_rope.defined();
  const auto rope_result = [&](In rope) {
    return has_rope ? a.result_like(rope) : a.no_result(query.scalar_type());
  };
  const Tensor grad_query = a.result_like(query);
  const Tensor grad_key = a.result_like(value);
  const Tensor grad_value = a.result_like(value);
  const Tensor grad_query_rope = rope_result(attention.query_rope);
  const Tensor grad_key_rope = rope_result(attention.key_rope);
  Results results{grad_query, grad_key, grad_value, grad_query_rope, grad_key_rope};
  if (a.is_meta()) return results;

  const int64_t width = query.size(-1);
  const Tensor key_sums =
      a.result(cache.key_shape({1, width + (has_rope ? grad_key_rope.size(-1) : 0)}), at::kFloat)
          .zero_();
  const Tensor value_sums = float_zeros_like(value);
  cache.for_each_chunk(
      selected.keys(), width, [&](const auto& part, const KeyLocations& locations) {
        const Tensor keys = attention.keys(locations);
        const Tensor probabilities = attention.probabilities(part, locations, keys);
        const Tensor grad = to_float(part(grad_out));
        const Tensor expected = (grad * part(out)).sum(2, /*keepdim=*/true);
        const Tensor grad_scores = probabilities *
                                   (grad.bmm(to_float(locations.read(value)).mT()) - expected) *
                                   attention.scale;
        const Tensor grad_queries = grad_scores.bmm(keys);
        part(grad_query).copy_(grad_queries.slice(2, 0, width));
        if (has_rope) part(grad_query_rope).copy_(grad_queries.slice(2, width));
        locations.add(key_sums, grad_scores.mT().bmm(attention.queries(part)));
        locations.add(value_sums, probabilities.mT().bmm(grad));
      });
  grad_key.copy_(key_sums.slice(-1, 0, width));
  if (has_rope) grad_key_rope.copy_(key_sums.slice(-1, width));
  grad_value.copy_(value_sums);
  return results;
}

// Returns a table of the values of all 256 hifloat8 codes. The larger the low seven bits of a code
// are, the more of them belong to the exponent.
Tensor hifloat8_values(In model) {
  const Tensor bits = to_float(long_range(128, model));
  const auto doubled_from = [&](int least) { return to_float(bits >= least) + 1; };
  const Tensor fractions = 8 / (doubled_from(64) * doubled_from(96));
  const Tensor exponents =
      doubled_from(16) * doubled_from(32) * doubled_from(64) * doubled_from(96);
  const Tensor field = (bits / fractions).floor() % exponents;
  const Tensor exponent =
      at::where(field * 2 >= exponents, -field, field + (exponents / 2).floor());
  const Tensor positive = at::where(bits < 8, (bits - 23).exp2() * (bits > 0),
                                    exponent.exp2() * (bits % fractions / fractions + 1))
                              .masked_fill(bits == 111, INFINITY);
  return at::cat({positive, (-positive).masked_fill(bits == 0, NAN)});
}

// An argument with 8-bit quantized elements. It is indexed as uint8, which every chip supports.
class QuantizedArgument {
 public:
  QuantizedArgument(NamedArgument argument, NamedArgument dtype)
      : tensor_(expect(argument, kBytes)) {
    const ScalarType stored = tensor_.scalar_type();
    const ScalarType named = dtype.dtype(stored);
    dtype.check(stored == at::kByte ? named == kHiFloat8 : named == stored,
                " must be hifloat8 for a tensor of uint8, and left out otherwise");
    if (stored == at::kByte && !argument.call().is_meta()) table_ = hifloat8_values(tensor_);
  }

  Tensor bytes() const { return tensor_.view(at::kByte); }

  Tensor decode(In codes) const {
    if (table_.defined()) {
      return table_.index_select(0, codes.to(at::kInt).flatten()).view(codes.sizes());
    }
    Tensor elements = empty_on(codes, codes.sizes(), at::kFloat);
    launch(aclnn::Cast, codes.view(tensor_.scalar_type()), at::kFloat, elements);
    return elements;
  }

 private:
  Tensor tensor_, table_;
};

void expect_mode(NamedArgument mode, int64_t only) {
  mode.check(mode.integer() == only, " must be ", only, ", but is ", mode.integer());
}

Results quantized_indexer(Arguments<kQuantLightningIndexer> a) {
  const SparseKvCache cache(a);
  const QuantizedArgument query(a.arg("query"), a.arg("query_dtype"));
  const QuantizedArgument key(a.arg("key"), a.arg("key_dtype"));
  In model = a.tensor("query");
  const Shape by_head = cache.query_shape({model.sym_size(-2)});
  expect(a.arg("key"), dtype_of(model), cache.key_shape({1, model.sym_size(-1)}));
  In weights = expect(a.arg("weights"), kHalves, by_head);
  In query_scale = expect(a.arg("query_dequant_scale"), kFloats, by_head);
  In key_scale = expect(a.arg("key_dequant_scale"), kFloats, cache.key_shape({1}));
  expect_mode(a.arg("query_quant_mode"), 0);
  expect_mode(a.arg("key_quant_mode"), 0);
  const int64_t count = a.integer("sparse_count");
  a.check(count > 0, "sparse_count must be positive, but is ", count);
  const Tensor indices = a.result(cache.query_shape({1, count}), at::kInt);
  if (a.is_meta()) return {indices};

  indices.fill_(-1);
  const Tensor all = long_range(cache.capacity(), model).expand({indices.numel() / count, -1});
  cache.for_each_chunk(all, model.size(-1), [&](const auto& part, const KeyLocations& locations) {
    const Tensor dots =
        query.decode(part(query.bytes())).bmm(key.decode(locations.read(key.bytes())).mT());
    const Tensor matches =
        (dots * part(query_scale).unsqueeze(2) * locations.read(key_scale.unsqueeze(-1)).mT())
            .relu();
    const Tensor scores =
        (matches * part(weights).unsqueeze(2)).sum(1).masked_fill(locations.masked, -INFINITY);
    const Tensor order = scores.argsort(/*stable=*/true, 1, /*descending=*/true);
    const auto best = [&](In rows) { return rows.slice(1, 0, std::min(count, all.size(1))); };
    best(part(indices).squeeze(1)).copy_(best(order).masked_fill(best(locations.masked), -1));
  });
  return {indices};
}

// A key's bytes hold its quantized elements, then its rotary part in the query's dtype, and then a
// float32 scale for each tile of elements. The quantized elements also serve as the value.
Results quantized_sparse_attention(Arguments<kKvQuantSparseFlashAttention> a) {
  const SparseKvCache cache(a);
  const SparseIndices selected(a, cache);
  const QuantizedArgument key(a.arg("key"), a.arg("key_dtype"));
  In query = expect(a.arg("query"), kHalves);
  expect_mode(a.arg("key_quant_mode"), 2);
  expect_mode(a.arg("value_quant_mode"), 2);
  expect_mode(a.arg("attention_mode"), 2);
  expect_mode(a.arg("quant_scale_repo_mode"), 1);
  const int64_t tile = a.integer("tile_size");
  const int64_t rope = a.integer("rope_head_dim");
  const SymInt plain = query.sym_size(-1) - rope;
  a.check(tile > 0 && rope > 0 && plain > 0 && plain % tile == 0,
          "the query's last size must be rope_head_dim and whole tiles");
  expect(a.arg("key"), kBytes, cache.key_shape({1, plain + 2 * rope + plain / tile * 4}));
  expect(a.arg("value"), dtype_of(a.tensor("key")));
  a.check(!a.given("value_dtype") || a["value_dtype"] == a["key_dtype"],
          "value_dtype must be that of the key");
  In sinks = expect(a.arg("sinks"), kFloat32, {query.sym_size(-2)});
  const double scale = a.real("scale_value");
  const Tensor out = a.result(with_size(query, -1, plain), query.scalar_type());
  a.refuse_unread();
  if (a.is_meta()) return {out};

  const int64_t width = out.size(-1);
  // The cube unit takes its operands in the query's dtype.
  const auto rounded = [&](In elements) { return to_float(elements.to(query.scalar_type())); };
  cache.for_each_chunk(
      selected.keys(), width, [&](const auto& part, const KeyLocations& locations) {
        const Tensor bytes = locations.read(key.bytes());
        const auto field = [&](int64_t first, int64_t last, ScalarType dtype) {
          return bytes.slice(2, first, last).clone(at::MemoryFormat::Contiguous).view(dtype);
        };
        const Tensor scales = field(width + 2 * rope, bytes.size(2), at::kFloat).unsqueeze(3);
        const Tensor values =
            rounded(key.decode(field(0, width, at::kByte)).unflatten(2, {-1, tile}) * scales)
                .flatten(2);
        const Tensor keys =
            at::cat({values, to_float(field(width, width + 2 * rope, query.scalar_type()))}, 2);
        const Tensor masked = locations.masked.unsqueeze(1);
        Tensor scores =
            (to_float(part(query)).bmm(keys.mT()) * scale).masked_fill(masked, -INFINITY);
        if (sinks.defined()) {
          scores = at::cat({scores, sinks.unsqueeze(1).expand({scores.size(0), -1, 1})}, 2);
        }
        const Tensor probabilities =
            scores.softmax(2).slice(2, 0, keys.size(1)).masked_fill(masked, 0);
        part(out).copy_(rounded(probabilities).bmm(values));
      });
  return {out};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kLightningIndexerGrad, indexer_backward>(library);
  define_operator<kSparseLightningIndexerGradKlLoss, sparse_indexer_loss>(library);
  define_operator<kSparseFlashAttentionGrad, sparse_attention_backward>(library);
  define_operator<kQuantLightningIndexer, quantized_indexer>(library);
  define_operator<kKvQuantSparseFlashAttention, quantized_sparse_attention>(library);
}

}  // namespace npu
