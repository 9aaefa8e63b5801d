// The steps of a batch norm whose statistics are shared between devices.
#include "abi/aclnn/norm.h"
#include "emulator/ops/norm/empty_statistics.h"

namespace emu {
namespace {

// Reshapes to [batch, channels, remaining elements], so that a column of per-channel values
// broadcasts over it.
Tensor by_channel(In tensor) {
  return widened(tensor).reshape(
      {tensor.size(0), tensor.size(1), c10::multiply_integers(tensor.sizes().slice(2))});
}
Tensor column(In vector) { return widened(vector).reshape({-1, 1}); }
Tensor total(In tensor) { return tensor.sum(at::IntArrayRef{0, 2}); }

Tensor gain(In invstd, In weight) {
  return weight.defined() ? column(invstd) * column(weight) : column(invstd);
}

}  // namespace

KERNEL(BatchNormStats, [](In input, double eps, Out mean, Out invstd) {
  if (input.numel() == 0) return store_empty_statistics(mean, invstd);
  const auto [variance, average] =
      at::var_mean(by_channel(input), at::IntArrayRef{0, 2}, Scalar(0));
  store(mean, invstd, {average, (variance + eps).rsqrt_()});
});

KERNEL(BatchNormElemt,
       [](In input, In weight, In bias, In mean, In invstd, double /*eps*/, Out out) {
         const Tensor scaled = (by_channel(input) - column(mean)) * gain(invstd, weight);
         store(out, (bias.defined() ? scaled + column(bias) : scaled).view(input.sizes()));
       });

KERNEL(BatchNormGatherStatsWithCounts, [](In /*input*/, In means, In invstds, Out running_mean,
                                          Out running_var, double momentum, double eps, In counts,
                                          Out mean, Out invstd) {
  if (means.numel() == 0) return store_empty_statistics(mean, invstd);
  const Tensor count = column(counts).sum();
  const Tensor fractions = column(counts) / count;
  const Tensor average = (fractions * means).sum(0);
  const Tensor squared_deviations = widened(invstds).pow(-2) - eps + (means - average).square();
  const Tensor variance = (fractions * squared_deviations).masked_fill_(fractions == 0, 0).sum(0);
  store(mean, invstd, {average, (variance + eps).rsqrt_()});
  if (!running_mean.defined()) return;  // the running variance is then left alone too
  store(running_mean, widened(running_mean).lerp(average, momentum));
  if (running_var.defined())
    store(running_var, widened(running_var).lerp(variance * count / (count - 1), momentum));
});

KERNEL(BatchNormReduceBackward,
       [](In grad, In input, In mean, In invstd, In /*weight*/, bool for_input, bool for_weight,
          bool for_bias, Out sum, Out centred_sum, Out grad_weight, Out grad_bias) {
         const Tensor plain = total(by_channel(grad));
         const Tensor centred = total(by_channel(grad) * by_channel(input)) - plain * mean;
         if (for_input) store(sum, centred_sum, {plain, centred});
         if (for_weight) store(grad_weight, centred * invstd);
         if (for_bias) store(grad_bias, plain);
       });

KERNEL(BatchNormElemtBackward, [](In grad, In input, In mean, In invstd, In weight, In sum,
                                  In centred_sum, In counts, Out out) {
  const Tensor count = counts.to(at::kFloat).sum();
  const Tensor along_input =
      (by_channel(input) - column(mean)) * (column(invstd).square() * column(centred_sum));
  store(out, ((by_channel(grad) - (column(sum) + along_input) / count) * gain(invstd, weight))
                 .view(input.sizes()));
});

}  // namespace emu
