// ATen's losses and their gradients.
#include "abi/aclnn/loss.h"

#include <ATen/ExpandUtils.h>

#include <ATen/ops/_ctc_loss_backward_native.h>
#include <ATen/ops/_ctc_loss_native.h>
#include "abi/aclnn/layout.h"
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/structured.h"

namespace npu {
namespace {

// CANN's NLL loss needs class weights, so a missing tensor becomes ones.
Tensor class_weights(In self, MaybeIn weight) {
  if (!is_given(weight)) {
    Tensor ones = empty_on(self, self.size(self.dim() > 1 ? 1 : 0));
    launch(aclnn::InplaceOne, ones);
    return ones;
  }
  TORCH_CHECK(weight->dtype() == self.dtype(), "expected scalar type ", self.scalar_type(),
              " but found ", weight->scalar_type());
  return *weight;
}

// PyTorch lets the target of a single sample have one dimension, and CANN does not.
Tensor nll_target(In self, In target) {
  return self.dim() == 1 && target.dim() == 1 ? target.squeeze(0) : target;
}

template <auto& kEntry>
void nll_loss(In self, In target, MaybeIn weight, int64_t reduction, int64_t ignore_index, Out out,
              Out total_weight) {
  if (target.numel() == 0) {
    out.fill_(reduction == at::Reduction::Mean ? NAN : 0);
    total_weight.zero_();
    return;
  }
  // CANN writes the total weight only if it reduces. The CPU always reduces a single sample.
  if (self.dim() == 1 && reduction == at::Reduction::None) reduction = at::Reduction::Sum;
  launch(kEntry, self, nll_target(self, target), class_weights(self, weight), reduction,
         ignore_index, out, total_weight);
  if (reduction == at::Reduction::None) total_weight.zero_();
}

template <auto& kEntry>
void nll_loss_backward(In grad, In self, In target, MaybeIn weight, int64_t reduction,
                       int64_t ignore_index, In total_weight, Out out) {
  Tensor classes = nll_target(self, target);
  // Before the 950, CANN converts the targets to int32.
  if (!std::in_range<int32_t>(ignore_index) && classes.scalar_type() == at::kLong) {
    classes = classes.masked_fill(classes == ignore_index, -1);
    ignore_index = -1;
  }
  launch(kEntry, grad, self, classes, class_weights(self, weight), reduction, ignore_index,
         total_weight, out);
}

struct NllLoss2dMeta : Shapes {
  void meta(In self, In target, MaybeIn weight, int64_t reduction, int64_t /*ignore_index*/) {
    TORCH_CHECK(self.dim() == 4 &&
                    target.sizes() == IntArrayRef({self.size(0), self.size(2), self.size(3)}),
                "size mismatch (got input: ", self.sizes(), " , target: ", target.sizes(), ")");
    TORCH_CHECK(target.scalar_type() == at::kLong, "expected scalar type Long but found ",
                target.scalar_type());
    TORCH_CHECK(!is_given(weight) || weight->numel() == self.size(1),
                "weight tensor should be defined either for all or no classes");
    result(0, reduction == at::Reduction::None ? target.sizes() : IntArrayRef(), self.options());
    result(1, {}, self.options());
  }
};

struct NllLoss2dBackwardMeta : Shapes {
  void meta(In /*grad*/, In self, In /*target*/, MaybeIn /*weight*/, int64_t /*reduction*/,
            int64_t /*ignore_index*/, In /*total_weight*/) {
    result(0, self.sizes(), self.options());
  }
};

template <class... Constants>
struct PointwiseLossMeta : Shapes {
  void meta(In self, In target, int64_t reduction, Constants... /*constants*/) {
    const auto sizes = at::infer_size_dimvector(self.sizes(), target.sizes());
    result(0, reduction == at::Reduction::None ? IntArrayRef(sizes) : IntArrayRef(),
           self.options().dtype(at::result_type(self, target)));
  }
};

template <class... Constants>
struct PointwiseLossBackwardMeta : Shapes {
  void meta(In /*grad*/, In self, In target, int64_t /*reduction*/, Constants... /*constants*/) {
    result(0, at::infer_size_dimvector(self.sizes(), target.sizes()), self.options());
  }
};

// The loss of an empty input needs no launch: its mean is NaN, and its sum is 0.
bool fill_if_empty(In self, int64_t reduction, Out out) {
  if (self.numel() == 0) out.fill_(reduction == at::Reduction::Mean ? NAN : 0);
  return self.numel() == 0;
}

void smooth_l1(In self, In target, int64_t reduction, double beta, Out out) {
  TORCH_CHECK(beta >= 0, "smooth_l1_loss does not support negative values for beta.");
  if (fill_if_empty(self, reduction, out)) return;
  launch(aclnn::SmoothL1Loss, as_dtype(self, out.scalar_type()),
         as_dtype(target, out.scalar_type()), reduction, static_cast<float>(beta), out);
}

void smooth_l1_backward(In grad, In self, In target, int64_t reduction, double beta, Out out) {
  launch(aclnn::SmoothL1LossBackward, grad, self, target, reduction, static_cast<float>(beta), out);
}

Tensor binary_cross_entropy(In self, In target, MaybeIn weight, int64_t reduction) {
  TORCH_CHECK(
      self.dtype() == target.dtype() && (!is_given(weight) || weight->dtype() == self.dtype()),
      "binary_cross_entropy: Found dtype ",
      (self.dtype() == target.dtype() ? *weight : target).scalar_type(), " but expected ",
      self.scalar_type());
  Tensor out = empty_on(self, reduction == at::Reduction::None ? self.sizes() : IntArrayRef());
  if (fill_if_empty(self, reduction, out)) return out;
  // Neither CANN's kernel nor PyTorch's decomposition checks the values.
  if (self.is_floating_point()) {
    assert_all(is_between(self, 0, 1).all() & is_between(target, 0, 1).all(),
               "binary_cross_entropy: all elements of input and target should be between 0 and 1");
  }
  launch(aclnn::BinaryCrossEntropy, self, target, weight, reduction, out);
  return out;
}

Tensor binary_cross_entropy_backward(In grad, In self, In target, MaybeIn weight,
                                     int64_t reduction) {
  Tensor out = empty_as(self);
  launch(aclnn::BinaryCrossEntropyBackward, grad, self, target, weight, reduction, out);
  return out;
}

// Returns a column with the gradient's scale for each sample, for a loss that averages over the
// classes.
Tensor per_sample_scale(In grad, In scores, int64_t reduction) {
  return grad.reshape({-1, 1}) /
         (scores.size(1) * (reduction == at::Reduction::Mean ? scores.size(0) : 1));
}

Tensor multi_margin_backward(In grad, In self, In target, const Scalar& power, const Scalar& margin,
                             MaybeIn weight, int64_t reduction) {
  const Tensor scores = at::atleast_2d(self);
  const Tensor labels = target.reshape({-1, 1});
  const Tensor excess = (scores - scores.gather(1, labels) + margin).relu_();
  Tensor slopes = (power.equal(1) ? excess.sign() : excess * 2).scatter_(1, labels, 0);
  slopes.scatter_(1, labels, -slopes.sum(1, /*keepdim=*/true));
  if (is_given(weight)) slopes = slopes * weight->take(labels);
  return (slopes * per_sample_scale(grad, scores, reduction)).view(self.sizes());
}

std::tuple<Tensor, Tensor> multilabel_margin(In self, In target, int64_t reduction) {
  TORCH_CHECK(self.dim() <= 2 && (self.dim() == 0 || self.size(-1) > 0),
              "Expected non-empty vector or matrix with optional 0-dim batch size, but got: ",
              self.sizes());
  TORCH_CHECK(at::atleast_1d(target).sizes() == at::atleast_1d(self).sizes(),
              "inconsistent target size: ", target.sizes(), " for input of size: ", self.sizes());
  const Tensor out = empty_on(
      self, self.sizes().slice(0, reduction == at::Reduction::None && self.dim() == 2 ? 1 : 0));
  const Tensor is_target = empty_on(self, target.sizes());
  if (!fill_if_empty(self, reduction, out))
    launch(aclnn::MultilabelMarginLoss, at::atleast_1d(self), at::atleast_1d(target), reduction,
           out, at::atleast_1d(is_target));
  return {out, is_target};
}

// The labels of a sample end at the first -1.
Tensor multilabel_margin_backward(In grad, In self, In target, int64_t reduction, In is_target) {
  const Tensor scores = at::atleast_2d(self);
  const Tensor listed = (at::atleast_2d(target) < 0).cumsum(1) == 0;
  const Tensor labels = at::atleast_2d(target) * listed;
  // [sample, label, class]
  const Tensor violated = ((scores.gather(1, labels).unsqueeze(2) - scores.unsqueeze(1) < 1) &
                           listed.unsqueeze(2) & (at::atleast_2d(is_target) == 0).unsqueeze(1))
                              .to(self.scalar_type());
  return (violated.sum(1).scatter_add_(1, labels, -violated.sum(2)) *
          per_sample_scale(grad, scores, reduction))
      .view(self.sizes());
}

// Checks the arguments of the CTC loss, and returns the length of the longest target.
int64_t check_sequences(In log_probs, In targets, IntArrayRef lengths, IntArrayRef target_lengths,
                        int64_t blank) {
  TORCH_CHECK(log_probs.dim() == 3 && log_probs.numel() > 0,
              "log_probs must be a 3-dimensional tensor that is not empty, but got ",
              log_probs.sizes());
  const int64_t batch = log_probs.size(1);
  TORCH_CHECK(blank >= 0 && blank < log_probs.size(2), "blank must be in label range");
  TORCH_CHECK(std::ssize(lengths) == batch, "input_lengths must be of size batch_size");
  TORCH_CHECK(std::ssize(target_lengths) == batch, "target_lengths must be of size batch_size");
  TORCH_CHECK(std::ranges::min(lengths) >= 0 && std::ranges::max(lengths) <= log_probs.size(0),
              "Expected input_lengths between 0 and ", log_probs.size(0), ", but got ", lengths);
  const int64_t longest = std::ranges::max(target_lengths);
  const bool fit = targets.dim() == 1 ? targets.numel() == c10::sum_integers(target_lengths)
                                      : targets.dim() == 2 && targets.size(0) == batch &&
                                            targets.size(1) >= longest;
  TORCH_CHECK(fit && std::ranges::min(target_lengths) >= 0, "targets of shape ", targets.sizes(),
              " do not fit target_lengths ", target_lengths);
  if (std::ranges::min(lengths) == 0 || std::ranges::min(target_lengths) == 0)
    throw Refusal("aclnnCtcLoss takes no empty sequence");
  return longest;
}

std::tuple<Tensor, Tensor> ctc(In log_probs, In targets, IntArrayRef lengths,
                               IntArrayRef target_lengths, int64_t blank, bool zero_infinity) {
  const int64_t states =
      2 * check_sequences(log_probs, targets, lengths, target_lengths, blank) + 1;
  const Tensor loss = empty_on(log_probs, log_probs.size(1));
  const Tensor log_alpha = empty_on(log_probs, {log_probs.size(1), log_probs.size(0),
                                                chip().is_950 ? states : (states + 7) / 8 * 8});
  launch(aclnn::CtcLoss, log_probs, targets, lengths, target_lengths, blank, zero_infinity, loss,
         log_alpha);
  return {loss, log_alpha};
}

Tensor ctc_backward(In grad, In log_probs, In targets, IntArrayRef lengths,
                    IntArrayRef target_lengths, In loss, In log_alpha, int64_t blank,
                    bool zero_infinity) {
  check_sequences(log_probs, targets, lengths, target_lengths, blank);
  Tensor out = empty_on(log_probs, log_probs.sizes());
  launch(aclnn::CtcLossBackward, grad, log_probs, targets, lengths, target_lengths, loss, log_alpha,
         blank, zero_infinity, out);
  return out;
}

}  // namespace

ATEN_KERNELS {
  namespace meta = at::meta;
  define_structured<meta::structured_nll_loss_forward, 2>({"nll_loss_forward", "output"},
                                                          Body<nll_loss<aclnn::NLLLoss>>());
  define_structured<meta::structured_nll_loss_backward>(
      "nll_loss_backward", Body<nll_loss_backward<aclnn::NLLLossBackward>>());
  define_structured<NllLoss2dMeta, 2>({"nll_loss2d_forward", "output"},
                                      Body<nll_loss<aclnn::NLLLoss2d>>());
  define_structured<NllLoss2dBackwardMeta>("nll_loss2d_backward",
                                           Body<nll_loss_backward<aclnn::NLLLoss2dBackward>>());

  define_structured<PointwiseLossMeta<>>("mse_loss",
                                         [](In self, In target, int64_t reduction, Out out) {
                                           if (!fill_if_empty(self, reduction, out))
                                             launch(aclnn::MseLoss, self, target, reduction, out);
                                         });
  define_structured<PointwiseLossBackwardMeta<>>(
      "mse_loss_backward", [](In grad, In self, In target, int64_t reduction, Out out) {
        launch(aclnn::MseLossBackward, grad, self, target, reduction, out);
      });

  define_structured<PointwiseLossMeta<double>>("smooth_l1_loss", Body<smooth_l1>());
  define_structured<PointwiseLossBackwardMeta<double>>("smooth_l1_loss_backward",
                                                       Body<smooth_l1_backward>());
  define("binary_cross_entropy", binary_cross_entropy);
  define("binary_cross_entropy_backward", binary_cross_entropy_backward);
  define("multi_margin_loss_backward", multi_margin_backward);
  define("multilabel_margin_loss_forward", multilabel_margin);
  define("multilabel_margin_loss_backward", multilabel_margin_backward);
  define("_ctc_loss", ctc);
  define("_ctc_loss_backward", ctc_backward);
  library.impl("_ctc_loss.Tensor", at::native::ctc_loss_tensor);
  library.impl("_ctc_loss_backward.Tensor", at::native::ctc_loss_backward_tensor);
}

}  // namespace npu
