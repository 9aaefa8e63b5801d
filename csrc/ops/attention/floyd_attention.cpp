// Floyd attention and its backward pass.
#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kFusedFloydAttention(R"(
    npu_fused_floyd_attention(Tensor query_ik, Tensor key_ij, Tensor value_ij, Tensor key_jk,
        Tensor value_jk, *, Tensor? atten_mask=None, float scale_value=1.)
        -> (Tensor, Tensor, Tensor))");

Results floyd_attention(Arguments<kFusedFloydAttention> a) {
  a.check_rank("query_ik", 5, 5);
  In query = a.tensor("query_ik");
  const Tensor maxima = a.result(with_size(query, -1, 8), at::kFloat);
  const Tensor sums = a.result_like(maxima);
  const Tensor out = a.result_like(query);
  a.launch(aclnn::FusedFloydAttention, query, a.tensor("key_ij"), a.tensor("value_ij"),
           a.tensor("key_jk"), a.tensor("value_jk"), a.tensor("atten_mask"), a.real("scale_value"),
           maxima, sums, out);
  return {maxima, sums, out};
}

constexpr Schema kFusedFloydAttentionBackward(R"(
    npu_fused_floyd_attention_backward(Tensor grad_output, Tensor query_ik, Tensor key_ij,
        Tensor value_ij, Tensor key_jk, Tensor value_jk, Tensor attention_out, Tensor softmax_max,
        Tensor softmax_sum, *, Tensor? atten_mask=None, float scale_value=1.)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

Results floyd_attention_backward(Arguments<kFusedFloydAttentionBackward> a) {
  const std::array x{a.tensor("query_ik"), a.tensor("key_ij"), a.tensor("value_ij"),
                     a.tensor("key_jk"), a.tensor("value_jk")};
  std::array<Tensor, 5> grads;
  std::ranges::transform(x, grads.begin(), [&](In operand) { return a.result_like(operand); });
  a.launch(aclnn::FusedFloydAttentionGrad, x[0], x[1], x[2], x[3], x[4], a.tensor("grad_output"),
           a.tensor("atten_mask"), a.tensor("softmax_max"), a.tensor("softmax_sum"),
           a.tensor("attention_out"), a.real("scale_value"), grads[0], grads[1], grads[2], grads[3],
           grads[4]);
  return {grads[0], grads[1], grads[2], grads[3], grads[4]};
}

constexpr Derivative<kFusedFloydAttention> kFloydDerivative{
    .wrt = {"query_ik", "key_ij", "value_ij", "key_jk", "value_jk"},
    .saved = {"query_ik", "key_ij", "value_ij", "key_jk", "value_jk", "atten_mask", 0, 1, 2},
    .outputs = {2},
    .compute = [](Backward<kFusedFloydAttention> b) {
      return b.call<kFusedFloydAttentionBackward>({{"grad_output", b.grads[2]},
                                                   {"softmax_max", b.outputs[0]},
                                                   {"softmax_sum", b.outputs[1]},
                                                   {"attention_out", b.outputs[2]}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kFusedFloydAttention, floyd_attention>(library, kFloydDerivative);
  define_operator<kFusedFloydAttentionBackward, floyd_attention_backward>(library);
}

}  // namespace npu
