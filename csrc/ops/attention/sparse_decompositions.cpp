// The gradients and the quantized forms of sparse attention, composed from ATen's operators.
#include <cmath>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/attention/sparse_kv_cache.h"

namespace npu {
namespace {

constexpr Dtypes kBytes{"INT8, FLOAT8_E4M3FN or HIFLOAT8",
                        {at::kChar, at::kFloat8_e4m3fn, at::kByte}};

Tensor wide(In tensor) { return tensor.to(at::kFloat); }
Tensor zeros_for(In tensor) {
  return at::zeros(tensor.sizes(), tensor.options().dtype(at::kFloat));
}
Tensor count_to(int64_t end, In model) { return at::arange(end, model.options().dtype(at::kLong)); }

// sparse_indices, which number blocks of keys.
class Picks {
 public:
  Picks(Arguments& a, const KeyCache& cache)
      : indices_(a.tensor("sparse_indices")), block_(a.integer("sparse_block_size", 1)) {
    a.check_rank("sparse_indices", 2, 4);
    const bool headless = indices_.dim() < a.tensor("query").dim();
    expect(a, "sparse_indices", kInt32,
           headless ? cache.by_query({count()}) : cache.by_query({1, count()}));
    a.check(count() > 0, "sparse_indices is empty");
    a.check(block_ >= 1 && block_ <= 128, "sparse_block_size must be from 1 to 128");
  }

  SymInt count() const { return indices_.sym_size(-1); }

  // [queries, keys]
  Tensor keys() const {
    Tensor blocks = indices_.flatten(0, -2);
    if (block_ == 1) return blocks;
    return (blocks.unsqueeze(2) * block_ + count_to(block_, blocks)).flatten(1);
  }

 private:
  Tensor indices_;
  int64_t block_;
};

// The indexer's scores are a weighted sum, over its heads, of the positive products with a key.
struct IndexerGradients {
  IndexerGradients(Arguments& a, const KeyCache& cache)
      : query(expect(a, "query_index|query", kHalves)) {
    a.check_rank("query_index|query", 3, 4);
    const SymInt heads = query.sym_size(-2);
    const SymInt width = query.sym_size(-1);
    expect(a, "query_index|query", kHalves, cache.by_query({heads, width}));
    key = expect(a, "key_index|key", dtype_of(query), cache.by_key({1, width}));
    weights = expect(a, "weights", kFloats, cache.by_query({heads}));
    grad_query = a.result_like(query);
    grad_key = a.result_like(key);
    grad_weights = a.result_like(weights);
    if (!a.is_meta()) key_sums = zeros_for(key);
  }

  // `grad_of` takes the scores of a run of queries, and gives their gradient.
  void add(const auto& part, const KeyPlaces& places, const auto& grad_of) const {
    const Tensor queries = wide(part(query));
    const Tensor keys = wide(places.read(key));
    const Tensor factors = wide(part(weights)).unsqueeze(2);
    const Tensor matches = queries.bmm(keys.mT()).relu();
    const Tensor grad =
        grad_of((matches * factors).sum(1)).masked_fill(places.hidden, 0).unsqueeze(1);
    const Tensor grad_matches = grad * factors * (matches > 0);
    part(grad_weights).copy_((grad * matches).sum(2));
    part(grad_query).copy_(grad_matches.bmm(keys));
    places.add(key_sums, grad_matches.mT().bmm(queries));
  }

  Results finish() const {
    if (key_sums.defined()) grad_key.copy_(key_sums);
    return {grad_query, grad_key, grad_weights};
  }

  Tensor query, key, weights;
  Tensor grad_query, grad_key, grad_weights, key_sums;
};

Results indexer_backward(Arguments& a) {
  const KeyCache cache(a, /*mode_if_none=*/0);
  const Picks picks(a, cache);
  const IndexerGradients gradients(a, cache);
  const bool headless = a.tensor("dy").dim() < gradients.query.dim();
  In dy = expect(a, "dy", kFloats,
                 headless ? cache.by_query({picks.count()}) : cache.by_query({1, picks.count()}));
  if (a.is_meta()) return gradients.finish();
  cache.in_runs(
      picks.keys(), gradients.key.size(-1), [&](const auto& part, const KeyPlaces& places) {
        gradients.add(part, places, [&](In /*scores*/) { return wide(part(dy)).flatten(1); });
      });
  return gradients.finish();
}

// The probabilities of a forward pass, found again from its statistics.
struct Attention {
  Attention(Arguments& a, const KeyCache& cache)
      : query(expect(a, "query", kHalves)), scale(a.real("scale_value")) {
    const SymInt heads = query.sym_size(-2);
    key = expect(a, "key", dtype_of(query), cache.by_key({1, query.sym_size(-1)}));
    a.check(a.given("query_rope") == a.given("key_rope"), "query_rope and key_rope go together");
    a.check_rank("query_rope", 3, 4);
    const SymInt rope = a.given("query_rope") ? a.tensor("query_rope").sym_size(-1) : 0;
    query_rope = expect(a, "query_rope", dtype_of(query), cache.by_query({heads, rope}));
    key_rope = expect(a, "key_rope", dtype_of(query), cache.by_key({1, rope}));
    Shape rows = cache.by_query({heads});
    rows.insert(rows.end() - 2, SymInt(1));
    max = expect(a, "softmax_max", kFloats, rows).squeeze(-3).unsqueeze(-1);
    sum = expect(a, "softmax_sum", kFloat32, rows).squeeze(-3).unsqueeze(-1);
  }

  Tensor queries(const auto& part) const {
    return wide(query_rope.defined() ? at::cat({part(query), part(query_rope)}, 2) : part(query));
  }

  Tensor keys(const KeyPlaces& places) const {
    const Tensor plain = places.read(key);
    return wide(key_rope.defined() ? at::cat({plain, places.read(key_rope)}, 2) : plain);
  }

  // [queries, heads, keys]
  Tensor probabilities(const auto& part, const KeyPlaces& places, In keys) const {
    const Tensor scores = queries(part).bmm(keys.mT()) * scale;
    return ((scores - part(max)).exp() / part(sum)).masked_fill(places.hidden.unsqueeze(1), 0);
  }

  Tensor query, key, query_rope, key_rope, max, sum;
  double scale;
};

Results composed_indexer_loss(Arguments& a) {
  constexpr double kLeastProbability = 1e-8;
  const KeyCache cache(a);
  const Picks picks(a, cache);
  const Attention attention(a, cache);
  const IndexerGradients gradients(a, cache);
  const Tensor loss = a.result({SymInt(1)}, at::kFloat);
  a.refuse_unread();
  const auto add_run = [&](const auto& part, const KeyPlaces& places) {
    const Tensor target = attention.probabilities(part, places, attention.keys(places)).mean(1);
    gradients.add(part, places, [&](In scores) {
      const Tensor guess =
          scores.masked_fill(places.hidden, -INFINITY).softmax(1).masked_fill(places.hidden, 0);
      const Tensor ratio = target.clamp_min(kLeastProbability) / guess.clamp_min(kLeastProbability);
      loss.add_((target * ratio.log()).sum());
      return guess - target;
    });
  };
  if (!a.is_meta()) {
    loss.zero_();
    cache.in_runs(picks.keys(), attention.key.size(-1), add_run);
  }
  Results results = gradients.finish();
  results.emplace_back(loss);
  return results;
}

Results attention_backward(Arguments& a) {
  const KeyCache cache(a);
  const Picks picks(a, cache);
  const Attention attention(a, cache);
  In query = attention.query;
  In value = expect(a, "value", dtype_of(query), attention.key.sym_sizes());
  In out = expect(a, "out", dtype_of(query), query.sym_sizes());
  In grad_out = expect(a, "d_out", dtype_of(query), query.sym_sizes());
  a.accept({"attention_mode"});  // there is only one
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
      a.result(cache.by_key({1, width + (has_rope ? grad_key_rope.size(-1) : 0)}), at::kFloat)
          .zero_();
  const Tensor value_sums = zeros_for(value);
  cache.in_runs(picks.keys(), width, [&](const auto& part, const KeyPlaces& places) {
    const Tensor keys = attention.keys(places);
    const Tensor probabilities = attention.probabilities(part, places, keys);
    const Tensor grad = wide(part(grad_out));
    const Tensor expected = (grad * part(out)).sum(2, /*keepdim=*/true);
    const Tensor grad_scores =
        probabilities * (grad.bmm(wide(places.read(value)).mT()) - expected) * attention.scale;
    const Tensor grad_queries = grad_scores.bmm(keys);
    part(grad_query).copy_(grad_queries.slice(2, 0, width));
    if (has_rope) part(grad_query_rope).copy_(grad_queries.slice(2, width));
    places.add(key_sums, grad_scores.mT().bmm(attention.queries(part)));
    places.add(value_sums, probabilities.mT().bmm(grad));
  });
  grad_key.copy_(key_sums.slice(-1, 0, width));
  if (has_rope) grad_key_rope.copy_(key_sums.slice(-1, width));
  grad_value.copy_(value_sums);
  return results;
}

// The value of each code. The larger its last seven bits, the more of them are the exponent.
Tensor hifloat8_values(In model) {
  const Tensor bits = wide(count_to(128, model));
  const auto doubled_from = [&](int least) { return wide(bits >= least) + 1; };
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

// An argument of numbers of 8 bits. They travel as bytes, which every chip can move.
class Quantized {
 public:
  Quantized(Arguments& a, const std::string& name) : tensor_(expect(a, name, kBytes)) {
    const ScalarType held = tensor_.scalar_type();
    const ScalarType named = a.dtype(name + "_dtype", held);
    a.check(held == at::kByte ? named == kHiFloat8 : named == held, name,
            "_dtype must be hifloat8 for a tensor of uint8, and left out otherwise");
    if (held == at::kByte && !a.is_meta()) table_ = hifloat8_values(tensor_);
  }

  Tensor bytes() const { return tensor_.view(at::kByte); }

  Tensor decode(In codes) const {
    if (table_.defined()) {
      return table_.index_select(0, codes.to(at::kInt).flatten()).view(codes.sizes());
    }
    Tensor numbers = empty_on(codes, codes.sizes(), at::kFloat);
    launch(aclnn::Cast, codes.view(tensor_.scalar_type()), at::kFloat, numbers);
    return numbers;
  }

 private:
  Tensor tensor_, table_;
};

void expect_mode(Arguments& a, std::string_view name, int64_t only) {
  a.check(a.integer(name) == only, name, " must be ", only, ", but is ", a.integer(name));
}

Results quantized_indexer(Arguments& a) {
  const KeyCache cache(a);
  const Quantized query(a, "query");
  const Quantized key(a, "key");
  In model = a.tensor("query");
  const Shape by_head = cache.by_query({model.sym_size(-2)});
  expect(a, "key", dtype_of(model), cache.by_key({1, model.sym_size(-1)}));
  In weights = expect(a, "weights", kHalves, by_head);
  In query_scale = expect(a, "query_dequant_scale", kFloats, by_head);
  In key_scale = expect(a, "key_dequant_scale", kFloats, cache.by_key({1}));
  expect_mode(a, "query_quant_mode", 0);
  expect_mode(a, "key_quant_mode", 0);
  const int64_t count = a.integer("sparse_count");
  a.check(count > 0, "sparse_count must be positive, but is ", count);
  const Tensor indices = a.result(cache.by_query({1, count}), at::kInt);
  if (a.is_meta()) return {indices};

  indices.fill_(-1);
  const Tensor all = count_to(cache.capacity(), model).expand({indices.numel() / count, -1});
  cache.in_runs(all, model.size(-1), [&](const auto& part, const KeyPlaces& places) {
    const Tensor products =
        query.decode(part(query.bytes())).bmm(key.decode(places.read(key.bytes())).mT());
    const Tensor matches =
        (products * part(query_scale).unsqueeze(2) * places.read(key_scale.unsqueeze(-1)).mT())
            .relu();
    const Tensor scores =
        (matches * part(weights).unsqueeze(2)).sum(1).masked_fill(places.hidden, -INFINITY);
    const Tensor order = scores.argsort(/*stable=*/true, 1, /*descending=*/true);
    const auto best = [&](In rows) { return rows.slice(1, 0, std::min(count, all.size(1))); };
    best(part(indices).squeeze(1)).copy_(best(order).masked_fill(best(places.hidden), -1));
  });
  return {indices};
}

// The bytes of a key are its quantized numbers, its rotary part in the query's dtype, and a scale
// in float32 for each tile of the numbers. The numbers are the value too.
Results quantized_attention(Arguments& a) {
  const KeyCache cache(a);
  const Picks picks(a, cache);
  const Quantized key(a, "key");
  In query = expect(a, "query", kHalves);
  expect_mode(a, "key_quant_mode", 2);
  expect_mode(a, "value_quant_mode", 2);
  expect_mode(a, "attention_mode", 2);
  expect_mode(a, "quant_scale_repo_mode", 1);
  const int64_t tile = a.integer("tile_size");
  const int64_t rope = a.integer("rope_head_dim");
  const SymInt plain = query.sym_size(-1) - rope;
  a.check(tile > 0 && rope > 0 && plain > 0 && plain % tile == 0,
          "the query's last size must be rope_head_dim and whole tiles");
  expect(a, "key", kBytes, cache.by_key({1, plain + 2 * rope + plain / tile * 4}));
  expect(a, "value", dtype_of(a.tensor("key")));
  a.check(!a.given("value_dtype") || a["value_dtype"] == a["key_dtype"],
          "value_dtype must be that of the key");
  In sinks = expect(a, "sinks", kFloat32, {query.sym_size(-2)});
  const double scale = a.real("scale_value");
  const Tensor out = a.result(with_size(query, -1, plain), query.scalar_type());
  a.refuse_unread();
  if (a.is_meta()) return {out};

  const int64_t width = out.size(-1);
  // The cube unit takes its operands in the query's dtype.
  const auto rounded = [&](In numbers) { return wide(numbers.to(query.scalar_type())); };
  cache.in_runs(picks.keys(), width, [&](const auto& part, const KeyPlaces& places) {
    const Tensor bytes = places.read(key.bytes());
    const auto field = [&](int64_t first, int64_t last, ScalarType dtype) {
      return bytes.slice(2, first, last).clone(at::MemoryFormat::Contiguous).view(dtype);
    };
    const Tensor scales = field(width + 2 * rope, bytes.size(2), at::kFloat).unsqueeze(3);
    const Tensor values =
        rounded(key.decode(field(0, width, at::kByte)).unflatten(2, {-1, tile}) * scales)
            .flatten(2);
    const Tensor keys =
        at::cat({values, wide(field(width, width + 2 * rope, query.scalar_type()))}, 2);
    const Tensor hidden = places.hidden.unsqueeze(1);
    Tensor scores = (wide(part(query)).bmm(keys.mT()) * scale).masked_fill(hidden, -INFINITY);
    if (sinks.defined()) {
      scores = at::cat({scores, sinks.unsqueeze(1).expand({scores.size(0), -1, 1})}, 2);
    }
    const Tensor probabilities = scores.softmax(2).slice(2, 0, keys.size(1)).masked_fill(hidden, 0);
    part(out).copy_(rounded(probabilities).bmm(values));
  });
  return {out};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_lightning_indexer_grad(Tensor query, Tensor key, Tensor dy, Tensor sparse_indices,
          Tensor weights, Tensor? actual_seq_lengths_query=None,
          Tensor? actual_seq_lengths_key=None, str? layout="BSND", int? sparse_mode=3,
          int? pre_tokens=9223372036854775807, int? next_tokens=9223372036854775807) -> (Tensor,
          Tensor, Tensor))",
                  indexer_backward);
  define_operator(library, R"(
      npu_sparse_lightning_indexer_grad_kl_loss(Tensor query, Tensor key, Tensor query_index,
          Tensor key_index, Tensor weights, Tensor sparse_indices, Tensor softmax_max,
          Tensor softmax_sum, float scale_value, *, Tensor? query_rope=None,
          Tensor? key_rope=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None,
          str? layout='BSND', int? sparse_mode=3, int? pre_tokens=9223372036854775807,
          int? next_tokens=9223372036854775807, Tensor? sinks=None) -> (Tensor, Tensor, Tensor,
          Tensor))",
                  composed_indexer_loss);
  define_operator(library, R"(
      npu_sparse_flash_attention_grad(Tensor query, Tensor key, Tensor value,
          Tensor sparse_indices, Tensor d_out, Tensor out, Tensor softmax_max,
          Tensor softmax_sum, float scale_value, int sparse_block_size, Tensor? query_rope=None,
          Tensor? key_rope=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None,
          str? layout="BSND", int? sparse_mode=3, int? pre_tokens=9223372036854775807,
          int? next_tokens=9223372036854775807, int? attention_mode=0) -> (Tensor, Tensor,
          Tensor, Tensor, Tensor))",
                  attention_backward);
  define_operator(library, R"(
      npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights,
          Tensor query_dequant_scale, Tensor key_dequant_scale, int query_quant_mode,
          int key_quant_mode, *, Tensor? actual_seq_lengths_query=None,
          Tensor? actual_seq_lengths_key=None, Tensor? block_table=None,
          str layout_query="BSND", str layout_key="BSND", int sparse_count=2048,
          int sparse_mode=3, int pre_tokens=9223372036854775807,
          int next_tokens=9223372036854775807, int? query_dtype=None, int? key_dtype=None)
          -> Tensor)",
                  quantized_indexer);
  define_operator(library, R"(
      npu_kv_quant_sparse_flash_attention(Tensor query, Tensor key, Tensor value,
          Tensor sparse_indices, float scale_value, int key_quant_mode, int value_quant_mode, *,
          Tensor? key_dequant_scale=None, Tensor? value_dequant_scale=None,
          Tensor? block_table=None, Tensor? actual_seq_lengths_query=None,
          Tensor? actual_seq_lengths_kv=None, int sparse_block_size=1, str layout_query="BSND",
          str layout_kv="BSND", int sparse_mode=3, int pre_tokens=9223372036854775807,
          int next_tokens=9223372036854775807, int attention_mode=0,
          int quant_scale_repo_mode=1, int tile_size=128, int rope_head_dim=64,
          int? key_dtype=None, int? value_dtype=None, Tensor? sinks=None) -> Tensor)",
                  quantized_attention);
}

}  // namespace npu
