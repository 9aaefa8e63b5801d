// ATen's loss functions and their gradients.
#include "abi/aclnn/loss.h"

#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

template <auto kForward>
void nll_loss_kernel(In self, In target, In weight, int64_t reduction, int64_t ignored, Out out,
                     Out total_weight) {
  const auto [loss, total] =
      kForward(widened(self), target.to(at::kLong), widened(weight), reduction, ignored);
  store(out, loss.numel() == 1 ? loss.view(out.sizes()) : loss);
  if (reduction != at::Reduction::None) total_weight.copy_(total);
}

template <auto kBackward>
void nll_loss_backward_kernel(In grad, In self, In target, In weight, int64_t reduction,
                              int64_t ignored, In total_weight, Out out) {
  // Only the shape of self matters.
  const Tensor shape = at::empty({}, at::kFloat).expand(self.sizes());
  const bool direct = out.scalar_type() == at::kFloat && out.is_contiguous();
  Tensor result = direct ? out : temporary(out.sizes(), at::kFloat);
  // Before the 950 the targets become int32, so they never equal a larger ignore index.
  const bool wraps =
      !std::in_range<int32_t>(ignored) && operator_settings().chip.family != Family::k950;
  const Tensor classes = (wraps ? target.to(at::kInt) : target).to(at::kLong);
  kBackward(result, widened(grad), shape, classes, widened(weight), reduction, ignored,
            widened(total_weight));
  if (!direct) store(out, result);
}

// Stores the gradient of a reduced loss. `slope` is the derivative of each element's loss.
void store_gradient(Out out, In grad, In slope, int64_t reduction) {
  const int64_t count = reduction == at::Reduction::Mean    ? slope.numel()
                        : reduction == 3 && slope.dim() > 0 ? slope.size(0)
                                                            : 1;
  store(out, (slope * grad / count).sum_to_size(out.sizes()));
}

// Checks the labels of a CTC loss, except for the padding of each row, which may hold anything.
Tensor checked_labels(In targets, IntArrayRef lengths, In log_probs) {
  const Tensor labels = targets.to(at::kLong);
  return checked_indices(
      labels.dim() == 1
          ? labels
          : labels.masked_fill(at::arange(labels.size(1)) >= at::tensor(lengths).unsqueeze(1), 0),
      log_probs.size(-1));
}

}  // namespace

KERNEL(NLLLoss, nll_loss_kernel<at::cpu::nll_loss_forward>);
KERNEL(NLLLoss2d, nll_loss_kernel<at::cpu::nll_loss2d_forward>);
KERNEL(NLLLossBackward, nll_loss_backward_kernel<at::cpu::nll_loss_backward_out>);
KERNEL(NLLLoss2dBackward, nll_loss_backward_kernel<at::cpu::nll_loss2d_backward_out>);

KERNEL(MseLoss, [](In self, In target, int64_t reduction, Out out) {
  store(out, at::mse_loss(widened(self), widened(target), reduction));
});
KERNEL(MseLossBackward, [](In grad, In self, In target, int64_t reduction, Out out) {
  store(out, at::mse_loss_backward(widened(grad), widened(self), widened(target), reduction));
});

KERNEL(L1Loss, [](In self, In target, int64_t reduction, Out out) {
  store_reduced(out, at::l1_loss(widened(self), widened(target), reduction));
});
KERNEL(L1LossBackward, [](In grad, In self, In target, int64_t reduction, Out out) {
  store_gradient(out, grad, (widened(self) - target).sign_(), reduction);
});
KERNEL(SmoothL1Loss, [](In self, In target, int64_t reduction, float beta, Out out) {
  store_reduced(out, at::smooth_l1_loss(widened(self), widened(target), reduction, beta));
});
KERNEL(SmoothL1LossBackward,
       [](In grad, In self, In target, int64_t reduction, float beta, Out out) {
         store(out, at::smooth_l1_loss_backward(widened(grad), widened(self), widened(target),
                                                reduction, beta));
       });
KERNEL(SoftMarginLoss, [](In self, In target, int64_t reduction, Out out) {
  store_reduced(out, at::soft_margin_loss(widened(self), widened(target), reduction));
});
KERNEL(SoftMarginLossBackward, [](In grad, In self, In target, int64_t reduction, Out out) {
  store(out,
        at::soft_margin_loss_backward(widened(grad), widened(self), widened(target), reduction));
});
KERNEL(MultilabelMarginLoss, [](In self, In target, int64_t reduction, Out out, Out is_target) {
  const auto [loss, marks] =
      at::multilabel_margin_loss_forward(widened(self), target.to(at::kLong), reduction);
  store_reduced(out, loss);
  store(is_target, marks);
});

// Unlike ATen's kernel, this one does not check that its inputs are probabilities.
KERNEL(BinaryCrossEntropy, [](In self, In target, In weight, int64_t reduction, Out out) {
  const Tensor probs = widened(self);
  const Tensor labels = widened(target);
  Tensor losses =
      (labels - 1) * (-probs).log1p_().clamp_min_(-100) - labels * probs.log().clamp_min_(-100);
  if (weight.defined()) losses.mul_(weight);
  if (reduction != at::Reduction::None)
    losses = reduction == at::Reduction::Mean ? losses.mean() : losses.sum();
  store_reduced(out, losses);
});
KERNEL(BinaryCrossEntropyBackward,
       [](In grad, In self, In target, In weight, int64_t reduction, Out out) {
         store(out, at::binary_cross_entropy_backward(widened(grad), widened(self), widened(target),
                                                      if_defined(widened(weight)), reduction));
       });
KERNEL(BinaryCrossEntropyWithLogits,
       [](In self, In target, In weight, In positive_weight, int64_t reduction, Out out) {
         store_reduced(out, at::binary_cross_entropy_with_logits(
                                widened(self), widened(target), if_defined(widened(weight)),
                                if_defined(widened(positive_weight)), reduction));
       });
KERNEL(BinaryCrossEntropyWithLogitsBackward,
       [](In grad, In self, In target, In weight, In positive_weight, int64_t reduction, Out out) {
         const Tensor positive =
             positive_weight.defined() ? widened(target) * positive_weight : widened(target);
         const Tensor slope = (positive + 1 - target) * widened(self).sigmoid() - positive;
         store_gradient(out, grad, weight.defined() ? slope * weight : slope, reduction);
       });

// For the KL divergence, reduction 3 means "batchmean": the sum divided by the batch size.
KERNEL(KlDiv, [](In self, In target, int64_t reduction, bool log_target, Out out) {
  const Tensor loss = at::kl_div(widened(self), widened(target),
                                 std::min<int64_t>(reduction, at::Reduction::Sum), log_target);
  store_reduced(out, reduction == 3 && self.dim() > 0 ? loss / self.size(0) : loss);
});
KERNEL(KlDivBackward, [](In grad, In self, In target, int64_t reduction, bool log_target, Out out) {
  const Tensor probs = log_target ? widened(target).exp() : widened(target);
  store_gradient(out, grad, -probs + at::zeros_like(self), reduction);
});
KERNEL(KlDivTargetBackward,
       [](In grad, In self, In target, int64_t reduction, bool log_target, Out out) {
         const Tensor wide = widened(target);
         const Tensor slope = log_target ? (wide - self + 1) * wide.exp() : wide.log() - self + 1;
         // Before the 950, the entry divides the target by itself.
         const bool divides = operator_settings().chip.family != Family::k950;
         if (!log_target) slope.masked_fill_(wide == 0, divides ? NAN : 0);
         store_gradient(out, grad, slope, reduction);
       });

// The rows of logAlpha may be padded.
KERNEL(CtcLoss, [](In log_probs, In targets, IntArrayRef lengths, IntArrayRef target_lengths,
                   int64_t blank, bool zero_infinity, Out loss, Out log_alpha) {
  const auto [found_loss, found_alpha] =
      at::_ctc_loss(widened(log_probs.dim() == 2 ? log_probs.unsqueeze(1) : log_probs),
                    checked_labels(targets, target_lengths, log_probs), lengths, target_lengths,
                    blank, zero_infinity);
  store_reduced(loss, found_loss);
  store(log_alpha.zero_().narrow(2, 0, found_alpha.size(2)), found_alpha);
});
KERNEL(CtcLossBackward,
       [](In grad, In log_probs, In targets, IntArrayRef lengths, IntArrayRef target_lengths,
          In loss, In log_alpha, int64_t blank, bool zero_infinity, Out out) {
         const int64_t states = 2 * std::ranges::max(target_lengths) + 1;
         store(out, at::_ctc_loss_backward(widened(grad), widened(log_probs),
                                           checked_labels(targets, target_lengths, log_probs),
                                           lengths, target_lengths, widened(loss),
                                           widened(log_alpha).narrow(2, 0, states).contiguous(),
                                           blank, zero_infinity));
       });

}  // namespace emu
