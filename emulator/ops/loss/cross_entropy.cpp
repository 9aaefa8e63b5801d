// Fused cross entropy, including the steps of its vocabulary-parallel form.
#include "abi/aclnn/loss.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/operands.h"
#include "generated/loss.h"

namespace emu {
namespace {

// Each tensor is a column, with a row for each sample.
struct Targets {
  Tensor ignored, classes, weights;
};

Targets targets_of(Operands& o, int64_t classes, bool checks_ignored = false) {
  const Tensor given = o.tensor("target").to(at::kLong).unsqueeze(1);
  if (checks_ignored) checked_indices(given, classes);
  const Tensor ignored = given == o.integer("ignoreIndex");
  const Tensor valid = checked_indices(given.masked_fill(ignored, 0), classes);
  const Tensor weight = o.tensor("weight");
  const Tensor weights = weight.defined() ? weight.take(valid) : at::ones_like(valid, at::kFloat);
  return {ignored, valid, weights.masked_fill(ignored, 0)};
}

void cross_entropy(Operands& o) {
  const Tensor log_probs = o.floats("input").log_softmax(1);
  const Targets targets = targets_of(o, log_probs.size(1));
  Tensor losses = -log_probs.gather(1, targets.classes) * targets.weights;
  if (const double smoothing = o.real("labelSmoothing"); smoothing > 0) {
    const Tensor weight = o.tensor("weight");
    const Tensor weighted = weight.defined() ? log_probs * weight : log_probs;
    losses = losses * (1 - smoothing) - weighted.mean(1, /*keepdim=*/true) * smoothing;
  }
  losses.masked_fill_(targets.ignored, 0);
  const std::string_view reduction = o.text("reduction", "mean");
  if (reduction != "none") losses = losses.sum();
  o.store("loss", reduction == "mean" ? losses / targets.weights.sum() : losses);
  o.store("logProb", log_probs);
  o.tensor("zloss").zero_();
  o.tensor("lseForZloss").zero_();
}

void cross_entropy_gradient(Operands& o) {
  const Tensor probs = o.floats("logProb").exp();
  // The 950's kernel asserts that every target is a class, even one that is ignored.
  const bool is_950 = operator_settings().chip.family == Family::k950;
  const Targets targets = targets_of(o, probs.size(1), /*checks_ignored=*/is_950);
  o.ignore({"gradZloss", "lseForZloss"});
  Tensor scale = o.floats("gradLoss").reshape({-1, 1});
  if (o.text("reduction", "mean") == "mean") scale = scale / targets.weights.sum();
  // CANN multiplies by the mask, so an infinite scale gives NaN in the rows that are ignored.
  scale = scale * targets.ignored.logical_not();
  const double smoothing = o.real("labelSmoothing");
  const Tensor grad = scale * targets.weights * (1 - smoothing);
  Tensor smoothed;
  if (smoothing != 0) {
    const Tensor given = o.tensor("weight");
    const Tensor weight = given.defined() ? given : at::ones({probs.size(1)});
    smoothed = (probs * weight.sum() - weight) * scale * smoothing / probs.size(1);
  }
  probs.mul_(grad).scatter_add_(1, targets.classes, -grad);
  o.store("out", smoothed.defined() ? probs.add_(smoothed) : probs);
}

// A target mask packs eight flags into a byte, with the first in the lowest bit.
Tensor bit_values() { return at::tensor({1, 2, 4, 8, 16, 32, 64, 128}); }

void online_max_sum(Operands& o) {
  const Tensor logits = cube_matmul(o.tensor("input"), o.tensor("weight").t());
  o.store("vocabParallelLogits", logits);
  const Tensor row_max = logits.amax(1, /*keepdim=*/true);
  logits.sub_(row_max);
  const int64_t count = logits.size(0);
  const int64_t start = o.integer("vocabStartIndex");
  const Tensor padded = at::constant_pad_nd(o.tensor("target").to(at::kLong), {0, -count & 7});
  // The end is exclusive, as in CANN's kernel and in Megatron, although CANN's page includes it.
  const Tensor flags = (padded < start) | (padded >= o.integer("vocabEndIndex"));
  const Tensor in_other_shard = flags.narrow(0, 0, count).unsqueeze(1);
  const Tensor local =
      (padded.narrow(0, 0, count).unsqueeze(1) - start).masked_fill_(in_other_shard, 0);
  o.store("logitsMaxLocal", row_max);
  o.store("predictedLogitsLocal", logits.gather(1, local).masked_fill_(in_other_shard, 0));
  o.store("sumExpLogitsLocal", logits.exp_().sum(1));
  o.store("targetMask", (flags.view({-1, 8}) * bit_values()).sum(1));
  o.store("maskedTarget", local);
}

Tensor softmax_from_sums(Operands& o, In logits) {
  return (logits - o.tensor("logitsMax").unsqueeze(1))
      .exp_()
      .div_(o.tensor("sumExpLogits").unsqueeze(1));
}

void loss_with_max_sum(Operands& o) {
  o.store("loss", o.tensor("sumExpLogits").log() - o.tensor("predictedLogits"));
  o.ignore({"logitsMax", "softMax"});  // only for the softmax
  o.ignore({"input", "weight"});
  const Tensor logits = o.floats("vocabParallelLogits");
  if (logits.defined()) o.store("softMax", softmax_from_sums(o, logits));
}

void linear_loss_gradient(Operands& o) {
  const Tensor input = o.floats("input");
  const Tensor weight = o.floats("weight");
  const Tensor given = o.tensor("softmax");
  const Tensor mask = o.tensor("targetMask");
  const Tensor flags = mask.scalar_type() == at::kBool
                           ? mask
                           : mask.unsqueeze(1).bitwise_and(bit_values()).flatten();
  o.ignore({"logitsMax", "sumExpLogits"});  // only in place of the softmax
  const Tensor in_other_shard = flags.narrow(0, 0, input.size(0)) != 0;
  const Tensor local =
      checked_indices(o.tensor("maskedTarget").masked_fill(in_other_shard, 0), weight.size(0));
  const Tensor grad = given.defined() ? given.clone() : softmax_from_sums(o, input.mm(weight.t()));
  grad.scatter_add_(1, local.unsqueeze(1), in_other_shard.unsqueeze(1).to(at::kFloat) - 1);
  grad.mul_(o.tensor("grad").unsqueeze(1));
  o.store("inputGrad", grad.mm(weight));
  o.store("weightGrad", grad.t().mm(input));
}

}  // namespace

NAMED_KERNEL(CrossEntropyLoss, cross_entropy);
NAMED_KERNEL(CrossEntropyLossGrad, cross_entropy_gradient);
NAMED_KERNEL(FusedLinearOnlineMaxSum, online_max_sum);
NAMED_KERNEL(FusedCrossEntropyLossWithMaxSum, loss_with_max_sum);
NAMED_KERNEL(FusedLinearCrossEntropyLossGrad, linear_loss_gradient);

}  // namespace emu
