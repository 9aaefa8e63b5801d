// DeepSeek's sparse attention: an indexer picks each token's keys, and attention reads only those.
#include "abi/aclnn/attention.h"

#include "csrc/dispatch/custom/argument_checks.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/attention/sparse/schemas.h"

namespace npu {
namespace {

constexpr int64_t kCausal = 3;
constexpr int64_t kNoTokenLimit = std::numeric_limits<int64_t>::max();

// Only the Ascend 950 can read a non-contiguous cache.
Tensor contiguous_if_defined(In cache) { return cache.defined() ? cache.contiguous() : cache; }

// Returns [B, key heads, S], or [key heads, T] for packed sequences.
Shape statistics_shape(NamedArgument query_argument, NamedArgument key_argument) {
  In query = query_argument.check_rank(3, 4);
  In key = key_argument.check_rank(3, 4);
  Shape shape(query.sym_sizes().slice(0, query.dim() - 2));
  shape.insert(shape.end() - 1, key.sym_size(-2));
  return shape;
}

constexpr Schema kDenseLightningIndexerSoftmaxLse(R"(
    npu_dense_lightning_indexer_softmax_lse(Tensor query_index, Tensor key_index, Tensor weights, *,
        SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None, str? layout='BSND',
        int? sparse_mode=3, int? pre_tokens=9223372036854775807,
        int? next_tokens=9223372036854775807) -> (Tensor, Tensor))");

Results indexer_statistics(Arguments<kDenseLightningIndexerSoftmaxLse> a) {
  const Tensor max =
      a.result(statistics_shape(a.arg("query_index"), a.arg("key_index")), at::kFloat);
  const Tensor sum = a.result_like(max);
  a.launch(aclnn::DenseLightningIndexerSoftmaxLse, a.tensor("query_index"), a.tensor("key_index"),
           a.tensor("weights"), a.integers("actual_seq_qlen"), a.integers("actual_seq_klen"),
           a.text("layout", "BSND"), a.integer("sparse_mode", kCausal),
           a.integer("pre_tokens", kNoTokenLimit), a.integer("next_tokens", kNoTokenLimit), max,
           sum);
  return {max, sum};
}

constexpr Schema kDenseLightningIndexerGradKlLoss(R"(
    npu_dense_lightning_indexer_grad_kl_loss(Tensor query, Tensor key, Tensor query_index,
        Tensor key_index, Tensor weights, Tensor softmax_max, Tensor softmax_sum,
        Tensor softmax_max_index, Tensor softmax_sum_index, float scale_value, *,
        Tensor? query_rope=None, Tensor? key_rope=None, SymInt[]? actual_seq_qlen=None,
        SymInt[]? actual_seq_klen=None, str? layout='BSND', int? sparse_mode=3,
        int? pre_tokens=9223372036854775807, int? next_tokens=9223372036854775807)
        -> (Tensor, Tensor, Tensor, Tensor))");

Results dense_indexer_loss(Arguments<kDenseLightningIndexerGradKlLoss> a) {
  const Tensor grad_query = a.result_like(a.tensor("query_index"));
  const Tensor grad_key = a.result_like(a.tensor("key_index"));
  const Tensor grad_weights = a.result_like(a.tensor("weights"));
  const Tensor loss = a.result({SymInt(1)}, at::kFloat);
  a.launch(aclnn::DenseLightningIndexerGradKLLoss, a.tensor("query"), a.tensor("key"),
           a.tensor("query_index"), a.tensor("key_index"), a.tensor("weights"),
           a.tensor("softmax_max"), a.tensor("softmax_sum"), a.tensor("softmax_max_index"),
           a.tensor("softmax_sum_index"), a.tensor("query_rope"), a.tensor("key_rope"),
           a.integers("actual_seq_qlen"), a.integers("actual_seq_klen"), a.real("scale_value"),
           a.text("layout", "BSND"), a.integer("sparse_mode", kCausal),
           a.integer("pre_tokens", kNoTokenLimit), a.integer("next_tokens", kNoTokenLimit),
           grad_query, grad_key, grad_weights, loss);
  return {grad_query, grad_key, grad_weights, loss};
}

constexpr Schema kLightningIndexer(R"(
    npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *,
        Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None,
        Tensor? block_table=None, str layout_query="BSND", str layout_key="BSND",
        int sparse_count=2048, int sparse_mode=3, int pre_tokens=9223372036854775807,
        int next_tokens=9223372036854775807, bool return_value=False) -> (Tensor, Tensor))");

Results lightning_indexer(Arguments<kLightningIndexer> a) {
  a.check_rank("query", 3, 4);
  a.check_rank("key", 3, 4);
  In query = a.tensor("query");
  const int64_t count = a.integer("sparse_count");
  a.check(count > 0, "sparse_count must be positive, but is ", count);
  Shape shape = with_size(query, -2, a.tensor("key").sym_size(-2));
  shape.back() = count;
  const Tensor indices = a.result(shape, at::kInt);
  const Tensor values = a.flag("return_value") ? a.result(shape, query.scalar_type())
                                               : a.no_result(query.scalar_type());
  a.launch(aclnn::LightningIndexer, query, contiguous_if_defined(a.tensor("key")),
           a.tensor("weights"), a.tensor("actual_seq_lengths_query"),
           a.tensor("actual_seq_lengths_key"), a.tensor("block_table"), a.text("layout_query"),
           a.text("layout_key"), count, a.integer("sparse_mode"), a.integer("pre_tokens"),
           a.integer("next_tokens"), a.flag("return_value"), indices, values);
  return {indices, values};
}

constexpr Derivative<kLightningIndexer> kIndexerDerivative{
    .wrt = {"query", "key", "weights"},
    .saved = {"query", "key", "weights", "actual_seq_lengths_query", "actual_seq_lengths_key", 0},
    .outputs = {1},
    .compute = [](Backward<kLightningIndexer> b) {
      b.check(b.flag("return_value"), "a backward pass needs return_value=True");
      return b.call<kLightningIndexerGrad>(
          {{"dy", b.grads[1]}, {"sparse_indices", b.outputs[0]}, {"layout", b["layout_query"]}});
    }};

// An attention sink is one extra score for each head, whose value vector is zero.
void add_sinks(In sinks, Out out, Out max, Out sum) {
  const Tensor new_max = at::maximum(max, sinks);
  const Tensor key_sum = sum * (max - new_max).exp();
  max.copy_(new_max);
  sum.copy_(key_sum + (sinks - new_max).exp());
  const Tensor share = key_sum / sum.clamp_min(std::numeric_limits<float>::min());
  out.copy_(out * share.squeeze(-3).unsqueeze(-1));
}

constexpr Schema kSparseFlashAttention(R"(
    npu_sparse_flash_attention(Tensor query, Tensor key, Tensor value, Tensor sparse_indices,
        float scale_value, *, Tensor? block_table=None, Tensor? actual_seq_lengths_query=None,
        Tensor? actual_seq_lengths_kv=None, Tensor? query_rope=None, Tensor? key_rope=None,
        int sparse_block_size=1, str layout_query="BSND", str layout_kv="BSND", int sparse_mode=3,
        int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807,
        int attention_mode=0, bool return_softmax_lse=False, Tensor? sinks=None)
        -> (Tensor, Tensor, Tensor))");

Results sparse_attention(Arguments<kSparseFlashAttention> a) {
  Shape rows = statistics_shape(a.arg("query"), a.arg("key"));
  In query = a.tensor("query");
  a.check(a.tensor("key").sym_size(-2) == 1, "key must have one head");
  rows.push_back(query.sym_size(-2));
  In sinks = expect(a.arg("sinks"), kFloat32, {query.sym_size(-2)});
  const bool returned = a.flag("return_softmax_lse");
  const bool needed = returned || sinks.defined();
  const Tensor out = a.result_like(query);
  const Tensor max = needed ? a.result(rows, at::kFloat) : a.no_result();
  const Tensor sum = a.result_like(max);
  // CANN requires the rotary parts. Zeros add nothing to the scores.
  a.check(a.tensor("query_rope").defined() == a.tensor("key_rope").defined(),
          "query_rope and key_rope must be given together");
  const auto or_zeros = [&](In rope, In like) -> Tensor {
    constexpr int64_t kRopeWidth = 64;
    if (rope.defined() || a.is_meta()) return contiguous_if_defined(rope);
    return a.result(with_size(like, -1, kRopeWidth), like.scalar_type()).zero_();
  };
  a.launch(aclnn::SparseFlashAttention, query, contiguous_if_defined(a.tensor("key")),
           contiguous_if_defined(a.tensor("value")), a.tensor("sparse_indices"),
           a.tensor("block_table"), a.tensor("actual_seq_lengths_query"),
           a.tensor("actual_seq_lengths_kv"), or_zeros(a.tensor("query_rope"), query),
           or_zeros(a.tensor("key_rope"), a.tensor("key")), a.real("scale_value"),
           a.integer("sparse_block_size"), a.text("layout_query"), a.text("layout_kv"),
           a.integer("sparse_mode"), a.integer("pre_tokens"), a.integer("next_tokens"),
           a.integer("attention_mode"), needed, out, max, sum);
  if (sinks.defined() && !a.is_meta()) add_sinks(sinks, out, max, sum);
  return {out, returned ? max : a.no_result(), returned ? sum : a.no_result()};
}

constexpr Derivative<kSparseFlashAttention> kSparseAttentionDerivative{
    .wrt = {"query", "key", "value", "query_rope", "key_rope"},
    .saved = {"query", "key", "value", "sparse_indices", "query_rope", "key_rope",
              "actual_seq_lengths_query", "actual_seq_lengths_kv", "sinks", 0, 1, 2},
    .compute = [](Backward<kSparseFlashAttention> b) {
      b.check(b.text("layout_kv") != "PA_BSND", "there is no backward pass through a paged cache");
      const Results forward = b.flag("return_softmax_lse")
                                  ? b.outputs
                                  : b.call<kSparseFlashAttention>({{"return_softmax_lse", true}});
      return b.call<kSparseFlashAttentionGrad>({{"d_out", b.grads[0]},
                                                {"out", forward[0]},
                                                {"softmax_max", forward[1]},
                                                {"softmax_sum", forward[2]},
                                                {"actual_seq_qlen", b["actual_seq_lengths_query"]},
                                                {"actual_seq_kvlen", b["actual_seq_lengths_kv"]},
                                                {"layout", b["layout_query"]}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kDenseLightningIndexerSoftmaxLse, indexer_statistics>(library);
  define_operator<kDenseLightningIndexerGradKlLoss, dense_indexer_loss>(library);
  define_operator<kLightningIndexer, lightning_indexer>(library, kIndexerDerivative);
  define_operator<kSparseFlashAttention, sparse_attention>(library, kSparseAttentionDerivative);
}

}  // namespace npu
