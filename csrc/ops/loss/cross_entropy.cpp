// Fused cross entropy, and its separate steps for a model whose vocabulary is sharded across ranks.
#include "abi/aclnn/loss.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

// Only the 950 takes int32 targets.
Tensor int64_if_int32(In target) {
  return target.scalar_type() == at::kInt ? target.to(at::kLong) : target;
}

constexpr Schema kCrossEntropyLoss(R"(
    npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean',
        int ignore_index=-100, float label_smoothing=0.0, float lse_square_scale_for_zloss=0.0,
        bool return_zloss=False) -> (Tensor, Tensor, Tensor, Tensor))");

Results cross_entropy(Arguments<kCrossEntropyLoss> a) {
  a.check_rank("input", 2, 2);
  In input = a.tensor("input");
  const bool reduces = a.choice("reduction", {"none", "mean", "sum"}) > 0;
  const Tensor loss = a.result({reduces ? SymInt(1) : input.sym_size(0)}, input.scalar_type());
  const Tensor log_probs = a.result_like(input);
  const Tensor zloss = a.no_result(input.scalar_type());
  const Tensor lse = a.no_result(input.scalar_type());
  // CANN accepts the two z-loss arguments but ignores them. They stay unread here, so that a call
  // which sets them fails.
  a.launch(aclnn::CrossEntropyLoss, input, int64_if_int32(a.tensor("target")), a.tensor("weight"),
           a.text("reduction"), a.integer("ignore_index"), a.real("label_smoothing"), 0.0, false,
           loss, log_probs, zloss, lse);
  return {loss, log_probs, zloss, lse};
}

constexpr Schema kCrossEntropyLossBackward(R"(
    npu_cross_entropy_loss_backward(Tensor grad_loss, Tensor log_prob, Tensor target,
        Tensor? weight=None, Tensor? grad_zloss=None, Tensor? lse_for_zloss=None,
        str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,
        float lse_square_scale_for_zloss=0.0) -> Tensor)");

Results cross_entropy_backward(Arguments<kCrossEntropyLossBackward> a) {
  In grad = a.tensor("grad_loss");
  In log_probs = a.tensor("log_prob");
  In target = a.tensor("target");
  In weight = a.tensor("weight");
  const bool reduces = a.choice("reduction", {"none", "mean", "sum"}) > 0;
  const int64_t ignored = a.integer("ignore_index");
  a.check_rank("log_prob", 2, 2);
  a.check_rank("target", 1, 1);
  a.check(grad.sym_numel() == (reduces ? SymInt(1) : target.sym_size(0)),
          "grad_loss needs the shape of the loss, but is ", grad.sym_sizes());
  a.check(!weight.defined() || (weight.dim() == 1 && weight.sym_size(0) == log_probs.sym_size(1)),
          "weight needs one element for each class");
  const Tensor out = a.result_like(log_probs, grad.scalar_type());
  if (a.is_meta()) return {out};
  // CANN multiplies an ignored row's gradient by 0, which gives NaN for a mean of no rows. So it
  // gets each row's gradient. The 950 also needs the ignored targets to be classes.
  const Tensor is_kept = target.ne(ignored);
  Tensor classes = int64_if_int32(target);
  if (chip().is_950 || weight.defined()) classes = classes * is_kept;
  Tensor scale = grad.reshape(-1);
  if (a.text("reduction") == "mean") {
    const Tensor weights = weight.defined() ? weight.index_select(0, classes) * is_kept : is_kept;
    scale = (scale / weights.sum(0, /*keepdim=*/true, at::kFloat)).to(grad.scalar_type());
  }
  // CANN ignores the z-loss arguments here too, and only the 950 has label smoothing.
  a.launch(aclnn::CrossEntropyLossGrad, at::where(is_kept, scale, 0), log_probs, classes, weight,
           Tensor(), Tensor(), std::string_view("none"), ignored, 0.0, 0.0, out);
  return {out};
}

constexpr Derivative<kCrossEntropyLoss> kCrossEntropyDerivative{
    .wrt = {"input"},
    .saved = {"target", "weight", 1},
    .compute = [](Backward<kCrossEntropyLoss> b) {
      return b.call<kCrossEntropyLossBackward>(
          {{"grad_loss", b.grads[0]}, {"log_prob", b.outputs[1]}, {"target", b.tensor("target")}});
    }};

constexpr Schema kFusedLinearOnlineMaxSum(R"(
    npu_fused_linear_online_max_sum(Tensor input, Tensor weight, Tensor target,
        int vocab_start_index, int vocab_end_index, bool return_logits=False)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor))");

Results online_max_sum(Arguments<kFusedLinearOnlineMaxSum> a) {
  a.check_rank("input", 2, 2);
  a.check_rank("weight", 2, 2);
  In input = a.tensor("input");
  In weight = a.tensor("weight");
  // CANN's kernel would read beyond the logits.
  a.check(a.is_meta() ||
              a.integer("vocab_end_index") - a.integer("vocab_start_index") <= weight.size(0),
          "vocab_end_index must not exceed vocab_start_index by more than the rows of weight");
  const SymInt count = input.sym_size(0);
  const Tensor maxima = a.result({count}, at::kFloat);
  const Tensor sums = a.result_like(maxima);
  const Tensor predicted = a.result_like(maxima);
  const Tensor mask = a.result({blocks_in(count, 8)}, at::kByte);
  const Tensor local = a.result({count}, a.tensor("target").scalar_type());
  const Tensor logits = a.flag("return_logits")
                            ? a.result({count, weight.sym_size(0)}, input.scalar_type())
                            : Tensor();
  a.launch(aclnn::FusedLinearOnlineMaxSum, input, weight, a.tensor("target"),
           a.integer("vocab_start_index"), a.integer("vocab_end_index"), maxima, sums, predicted,
           mask, local, logits);
  return {maxima, sums, predicted, mask, local, logits};
}

constexpr Schema kFusedCrossEntropyLossWithMaxSum(R"(
    npu_fused_cross_entropy_loss_with_max_sum(Tensor logits_max, Tensor sum_exp_logits,
        Tensor predicted_logits, *, float? label_smoothing=0.0, Tensor? input=None,
        Tensor? weight=None, Tensor? vocab_parallel_logits=None) -> (Tensor, Tensor))");

Results loss_with_max_sum(Arguments<kFusedCrossEntropyLossWithMaxSum> a) {
  In logits = a.tensor("vocab_parallel_logits");
  const Tensor loss = a.result_like(a.tensor("logits_max"), at::kFloat);
  const Tensor softmax = logits.defined() ? a.result_like(logits, at::kFloat) : Tensor();
  // CANN ignores `input` and `weight`. They stay unread here, so that a call which sets them fails.
  a.launch(aclnn::FusedCrossEntropyLossWithMaxSum, a.tensor("logits_max"),
           a.tensor("sum_exp_logits"), a.tensor("predicted_logits"),
           static_cast<float>(a.real("label_smoothing")), Tensor(), Tensor(), logits, loss,
           softmax);
  return {loss, softmax};
}

constexpr Schema kFusedLinearCrossEntropyBackward(R"(
    npu_fused_linear_cross_entropy_loss_with_max_sum_backward(Tensor grad, Tensor input,
        Tensor weight, Tensor target_mask, Tensor masked_target, float label_smoothing=0.0,
        Tensor? logits_max=None, Tensor? sum_exp_logits=None, Tensor? softmax=None)
        -> (Tensor, Tensor))");

Results linear_loss_backward(Arguments<kFusedLinearCrossEntropyBackward> a) {
  In input = a.tensor("input");
  const Tensor grad_input = a.result_like(input);
  const Tensor grad_weight = a.result_like(a.tensor("weight"), input.scalar_type());
  a.launch(aclnn::FusedLinearCrossEntropyLossGrad, a.tensor("grad"), input, a.tensor("weight"),
           a.tensor("target_mask"), a.tensor("masked_target"),
           static_cast<float>(a.real("label_smoothing")), a.tensor("logits_max"),
           a.tensor("sum_exp_logits"), a.tensor("softmax"), grad_input, grad_weight);
  if (!a.is_meta() && (input.numel() == 0 || grad_weight.numel() == 0)) {  // CANN writes nothing
    grad_input.zero_();
    grad_weight.zero_();
  }
  return {grad_input, grad_weight};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kCrossEntropyLoss, cross_entropy>(library, kCrossEntropyDerivative);
  define_operator<kCrossEntropyLossBackward, cross_entropy_backward>(library);
  define_operator<kFusedLinearOnlineMaxSum, online_max_sum>(library);
  define_operator<kFusedCrossEntropyLossWithMaxSum, loss_with_max_sum>(library);
  define_operator<kFusedLinearCrossEntropyBackward, linear_loss_backward>(library);
}

}  // namespace npu
