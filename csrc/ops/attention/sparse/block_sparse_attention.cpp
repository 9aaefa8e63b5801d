// Block-sparse attention and its backward pass.
#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr int64_t kAllTokens = 2147483647;

constexpr Schema kBlockSparseAttention(R"(
    npu_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor block_sparse_mask,
        int[] block_shape, *, str q_input_layout='TND', str kv_input_layout='TND',
        int num_key_value_heads=1, float scale_value=0.0, int inner_precise=1,
        int[]? actual_seq_lengths=None, int[]? actual_seq_lengths_kv=None, int? softmax_lse_flag=0)
        -> (Tensor, Tensor))");

Results block_sparse_attention(Arguments<kBlockSparseAttention> a) {
  a.check_rank("query", 3, 4);
  In query = a.tensor("query");
  const Tensor out = a.result_like(query);
  const Tensor lse = a.result(with_size(query, -1, 1), at::kFloat);
  a.launch(aclnn::BlockSparseAttention, query, a.tensor("key"), a.tensor("value"),
           a.tensor("block_sparse_mask"), std::nullopt, a.integers("block_shape"),
           a.integers("actual_seq_lengths"), a.integers("actual_seq_lengths_kv"), std::nullopt,
           a.text("q_input_layout"), a.text("kv_input_layout"), a.integer("num_key_value_heads"), 0,
           a.real("scale_value"), a.integer("inner_precise"), 0, kAllTokens, kAllTokens,
           a.integer("softmax_lse_flag"), out, lse);
  return {out, lse};
}

constexpr Schema kBlockSparseAttentionBackward(R"(
    npu_block_sparse_attention_backward(Tensor d_out, Tensor query, Tensor key, Tensor value,
        Tensor attention_out, Tensor softmax_lse, Tensor block_sparse_mask, int[]? block_shape,
        int[]? actual_seq_lengths, int[]? actual_seq_lengths_kv, str q_input_layout,
        str kv_input_layout, int num_key_value_heads, float scale_value)
        -> (Tensor, Tensor, Tensor))");

Results block_sparse_attention_backward(Arguments<kBlockSparseAttentionBackward> a) {
  static constexpr std::array<int64_t, 2> kDefaultBlock{128, 128};
  a.check(a.text("q_input_layout") != "TND" || a.given("actual_seq_lengths"),
          "actual_seq_lengths must be specified for the layout TND");
  a.check(a.text("kv_input_layout") != "TND" || a.given("actual_seq_lengths_kv"),
          "actual_seq_lengths_kv must be specified for the layout TND");
  const Tensor dq = a.result_like(a.tensor("query"));
  const Tensor dk = a.result_like(a.tensor("key"));
  const Tensor dv = a.result_like(a.tensor("value"));
  a.launch(aclnn::BlockSparseAttentionGrad, a.tensor("d_out"), a.tensor("query"), a.tensor("key"),
           a.tensor("value"), a.tensor("attention_out"), a.tensor("softmax_lse"),
           a.tensor("block_sparse_mask"), std::nullopt,
           a.given("block_shape") ? *a.integers("block_shape") : IntArrayRef(kDefaultBlock),
           a.integers("actual_seq_lengths"), a.integers("actual_seq_lengths_kv"),
           a.text("q_input_layout"), a.text("kv_input_layout"), a.integer("num_key_value_heads"), 0,
           a.real("scale_value"), kAllTokens, kAllTokens, dq, dk, dv);
  return {dq, dk, dv};
}

constexpr Derivative<kBlockSparseAttention> kBlockSparseDerivative{
    .wrt = {"query", "key", "value"},
    .saved = {"query", "key", "value", "block_sparse_mask", 0, 1},
    .compute = [](Backward<kBlockSparseAttention> b) {
      // Without softmax_lse_flag the card does not write the log-sum-exp, so it is recomputed.
      const IValue lse = b.integer("softmax_lse_flag") == 1
                             ? b.outputs[1]
                             : b.call<kBlockSparseAttention>({{"softmax_lse_flag", 1}})[1];
      return b.call<kBlockSparseAttentionBackward>(
          {{"d_out", b.grads[0]}, {"attention_out", b.outputs[0]}, {"softmax_lse", lse}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kBlockSparseAttention, block_sparse_attention>(library, kBlockSparseDerivative);
  define_operator<kBlockSparseAttentionBackward, block_sparse_attention_backward>(library);
}

}  // namespace npu
