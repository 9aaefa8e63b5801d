// Cross entropy in one step, and in the steps of a model whose vocabulary is split among ranks.
#include "abi/aclnn/loss.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

Results cross_entropy(Arguments& a) {
  a.check_rank("input", 2, 2);
  In input = a.tensor("input");
  const bool reduces = a.choice("reduction", {"none", "mean", "sum"}) > 0;
  const Tensor loss = a.result({reduces ? SymInt(1) : input.sym_size(0)}, input.scalar_type());
  const Tensor log_chances = a.result_like(input);
  const Tensor zloss = a.no_result(input.scalar_type());
  const Tensor lse = a.no_result(input.scalar_type());
  // CANN takes the two arguments for a z-loss, and does nothing with them. So they stay unread.
  a.launch(aclnn::CrossEntropyLoss, input, a.tensor("target"), a.tensor("weight"),
           a.text("reduction"), a.integer("ignore_index"), a.real("label_smoothing"), 0.0, false,
           loss, log_chances, zloss, lse);
  return {loss, log_chances, zloss, lse};
}

Results cross_entropy_backward(Arguments& a) {
  In grad = a.tensor("grad_loss");
  const Tensor out = a.result_like(a.tensor("log_prob"), grad.scalar_type());
  a.launch(aclnn::CrossEntropyLossGrad, grad, a.tensor("log_prob"), a.tensor("target"),
           a.tensor("weight"), a.tensor("grad_zloss"), a.tensor("lse_for_zloss"),
           a.text("reduction"), a.integer("ignore_index"), a.real("label_smoothing"),
           a.real("lse_square_scale_for_zloss"), out);
  return {out};
}

constexpr Derivative kCrossEntropyDerivative{
    .by = "input", .keeps = "target weight 1", .compute = [](Backward& b) {
      return b.call("npu_cross_entropy_loss_backward",
                    {{"grad_loss", b.grads[0]},
                     {"log_prob", b.outputs[1]},
                     {"target", b.tensor("target").to(at::kLong)}});
    }};

Results online_max_sum(Arguments& a) {
  a.check_rank("input", 2, 2);
  a.check_rank("weight", 2, 2);
  In input = a.tensor("input");
  In weight = a.tensor("weight");
  const SymInt count = input.sym_size(0);
  const Tensor most = a.result({count}, at::kFloat);
  const Tensor sums = a.result_like(most);
  const Tensor predicted = a.result_like(most);
  const Tensor mask = a.result({blocks_in(count, 8)}, at::kByte);
  const Tensor local = a.result({count}, a.tensor("target").scalar_type());
  const Tensor logits = a.flag("return_logits")
                            ? a.result({count, weight.sym_size(0)}, input.scalar_type())
                            : Tensor();
  a.launch(aclnn::FusedLinearOnlineMaxSum, input, weight, a.tensor("target"),
           a.integer("vocab_start_index"), a.integer("vocab_end_index"), most, sums, predicted,
           mask, local, logits);
  return {most, sums, predicted, mask, local, logits};
}

Results loss_with_max_sum(Arguments& a) {
  In logits = a.tensor("vocab_parallel_logits");
  const Tensor loss = a.result_like(a.tensor("logits_max"), at::kFloat);
  const Tensor softmax = logits.defined() ? a.result_like(logits, at::kFloat) : Tensor();
  a.launch(aclnn::FusedCrossEntropyLossWithMaxSum, a.tensor("logits_max"),
           a.tensor("sum_exp_logits"), a.tensor("predicted_logits"),
           static_cast<float>(a.real("label_smoothing")), a.tensor("input"), a.tensor("weight"),
           logits, loss, softmax);
  return {loss, softmax};
}

Results linear_loss_backward(Arguments& a) {
  In input = a.tensor("input");
  const Tensor grad_input = a.result_like(input);
  const Tensor grad_weight = a.result_like(a.tensor("weight"), input.scalar_type());
  a.launch(aclnn::FusedLinearCrossEntropyLossGrad, a.tensor("grad"), input, a.tensor("weight"),
           a.tensor("target_mask"), a.tensor("masked_target"),
           static_cast<float>(a.real("label_smoothing")), a.tensor("logits_max"),
           a.tensor("sum_exp_logits"), a.tensor("softmax"), grad_input, grad_weight);
  return {grad_input, grad_weight};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None,
          str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,
          float lse_square_scale_for_zloss=0.0, bool return_zloss=False) -> (Tensor, Tensor,
          Tensor, Tensor))",
                  cross_entropy, kCrossEntropyDerivative);
  define_operator(library, R"(
      npu_cross_entropy_loss_backward(Tensor grad_loss, Tensor log_prob, Tensor target,
          Tensor? weight=None, Tensor? grad_zloss=None, Tensor? lse_for_zloss=None,
          str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,
          float lse_square_scale_for_zloss=0.0) -> Tensor)",
                  cross_entropy_backward);
  define_operator(library, R"(
      npu_fused_linear_online_max_sum(Tensor input, Tensor weight, Tensor target,
          int vocab_start_index, int vocab_end_index, bool return_logits=False) -> (Tensor,
          Tensor, Tensor, Tensor, Tensor, Tensor))",
                  online_max_sum);
  define_operator(library, R"(
      npu_fused_cross_entropy_loss_with_max_sum(Tensor logits_max, Tensor sum_exp_logits,
          Tensor predicted_logits, *, float? label_smoothing=0.0, Tensor? input=None,
          Tensor? weight=None, Tensor? vocab_parallel_logits=None) -> (Tensor, Tensor))",
                  loss_with_max_sum);
  define_operator(library, R"(
      npu_fused_linear_cross_entropy_loss_with_max_sum_backward(Tensor grad, Tensor input,
          Tensor weight, Tensor target_mask, Tensor masked_target, float label_smoothing=0.0,
          Tensor? logits_max=None, Tensor? sum_exp_logits=None, Tensor? softmax=None)
          -> (Tensor, Tensor))",
                  linear_loss_backward);
}

}  // namespace npu
