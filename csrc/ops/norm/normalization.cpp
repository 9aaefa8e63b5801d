// ATen's batch, layer, group and weight normalization, and the steps of SyncBatchNorm.
#include "abi/aclnn/norm.h"

#include <ATen/native/layer_norm.h>

#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;
using OutputMask = std::array<bool, 3>;

// Allocates the gradients of the input, the weight and the bias. Those not in the mask are
// undefined.
Triple empty_gradients(In input, MaybeIn weight, IntArrayRef parameter_sizes,
                       OutputMask output_mask) {
  In model = is_given(weight) ? *weight : input;
  const auto parameter = [&](bool needed) {
    if (!needed) return Tensor();
    const Tensor gradient = empty_on(model, parameter_sizes);
    return input.numel() > 0 ? gradient : gradient.zero_();
  };
  return {output_mask[0]
              ? empty_on(input, input.sizes(), std::nullopt, input.suggest_memory_format())
              : Tensor(),
          parameter(output_mask[1]), parameter(output_mask[2])};
}

// Before the 950, CANN saves the variance where PyTorch saves its inverse square root.
bool saves_variance() { return !chip().is_950; }

// In training, the 310P computes the variance as the mean square less the squared mean, and so do
// the A2 and A3 for fewer than 64 channels. In float32 that cancels if the mean is large. A 16-bit
// input has lost more to its own rounding.
bool variance_may_cancel(In input) {
  return input.scalar_type() == at::kFloat && input.dim() >= 2 && input.numel() > 0 &&
         !chip().is_950 && (input.size(1) < 64 || !chip().has_bfloat16);
}

// Returns a view of the first element of each channel.
Tensor first_of_each_channel(In input) {
  return input.as_strided({input.size(1)}, {input.stride(1)});
}

Triple batch_norm(In input, MaybeIn weight, MaybeIn bias, MaybeIn running_mean, MaybeIn running_var,
                  bool training, double momentum, double eps) {
  TORCH_CHECK(training || (is_given(running_mean) && is_given(running_var)),
              "running_mean and running_var must be defined in evaluation mode");
  const Tensor out = empty_on(input, input.sizes(), std::nullopt, input.suggest_memory_format());
  const Tensor mean = empty_on(input, {training ? input.size(1) : 0}, accumulation_type(input));
  const Tensor invstd = empty_as(mean);
  // Moving each channel close to 0 changes only its mean.
  const Tensor shift =
      training && variance_may_cancel(input) ? first_of_each_channel(input) : Tensor();
  launch(aclnn::BatchNorm, shift.defined() ? input - along(shift, 1, input) : input, weight, bias,
         running_mean, running_var, training, momentum, eps, out, mean, invstd);
  if (shift.defined()) {
    mean.add_(shift);
    if (is_given(running_mean)) running_mean->add_(shift, momentum);
  }
  if (training && saves_variance()) invstd.add_(eps).rsqrt_();
  return {out, mean, invstd};
}

Triple batch_norm_backward(In grad, In input, MaybeIn weight, MaybeIn running_mean,
                           MaybeIn running_var, MaybeIn mean, MaybeIn invstd, bool training,
                           double eps, OutputMask output_mask) {
  Triple results = empty_gradients(input, weight, input.size(1), output_mask);
  if (input.numel() == 0) return results;
  const auto& [grad_input, grad_weight, grad_bias] = results;
  const bool convert = training && is_given(invstd) && saves_variance();
  // In evaluation the saved statistics are empty, which the 950 refuses before CANN 9.1.
  launch(aclnn::BatchNormBackward, grad, input, weight, running_mean, running_var,
         training ? mean : std::nullopt,
         convert    ? invstd->pow(-2).sub_(eps).clamp_min_(0)
         : training ? invstd
                    : std::nullopt,
         training, eps, output_mask, grad_input, grad_weight, grad_bias);
  return results;
}

Triple layer_norm(In input, IntArrayRef shape, MaybeIn weight, MaybeIn bias, double eps) {
  at::native::_check_layer_norm_inputs(input, shape, weight.value_or(Tensor()),
                                       bias.value_or(Tensor()));
  at::DimVector rows(input.sizes());
  std::fill(rows.end() - shape.size(), rows.end(), 1);
  const Tensor out = empty_on(input, input.sizes());
  const Tensor mean = empty_on(input, rows, accumulation_type(input));
  const Tensor rstd = empty_as(mean);
  launch(aclnn::LayerNorm, input, shape, weight, bias, eps, out, mean, rstd);
  return {out, mean, rstd};
}

Triple layer_norm_backward(In grad, In input, IntArrayRef shape, In mean, In rstd, MaybeIn weight,
                           MaybeIn bias, OutputMask output_mask) {
  Triple results = empty_gradients(input, is_given(weight) ? weight : bias, shape, output_mask);
  if (input.numel() == 0) return results;
  const auto& [grad_input, grad_weight, grad_bias] = results;
  launch(aclnn::LayerNormBackward, grad, input, shape, mean, rstd, weight, bias, output_mask,
         grad_input, grad_weight, grad_bias);
  return results;
}

Triple native_group_norm(In input, MaybeIn weight, MaybeIn bias, int64_t batch, int64_t channels,
                         int64_t area, int64_t groups, double eps) {
  const Tensor out = empty_on(input, input.sizes(), std::nullopt, input.suggest_memory_format());
  const Tensor mean = empty_on(input, {batch, groups});
  const Tensor rstd = empty_as(mean);
  launch(aclnn::GroupNorm, input, weight, bias, batch, channels, area, groups, eps, out, mean,
         rstd);
  return {out, mean, rstd};
}

Triple group_norm_backward(In grad, In input, In mean, In rstd, MaybeIn weight, int64_t batch,
                           int64_t channels, int64_t area, int64_t groups, OutputMask output_mask) {
  Triple results = empty_gradients(input, weight, channels, output_mask);
  if (input.numel() == 0) return results;
  const auto& [grad_input, grad_weight, grad_bias] = results;
  launch(aclnn::GroupNormBackward, grad, input, mean, rstd,
         is_given(weight) ? *weight : input.new_ones({channels}), batch, channels, area, groups,
         output_mask, grad_input, grad_weight, grad_bias);
  return results;
}

using Pair = std::tuple<Tensor, Tensor>;

Tensor empty_per_channel(In input) {
  TORCH_CHECK(input.dim() >= 2, "expected an input with a channel dimension, but got ",
              input.sizes());
  return empty_on(input, input.size(1), accumulation_type(input));
}

// The next five functions are the steps of SyncBatchNorm.
Pair batch_norm_stats(In input, double eps) {
  const Tensor mean = empty_per_channel(input);
  const Tensor invstd = empty_as(mean);
  launch(aclnn::BatchNormStats, input, eps, mean, invstd);
  return {mean, invstd};
}

Pair gather_stats(In input, In means, In invstds, MaybeIn running_mean, MaybeIn running_var,
                  double momentum, double eps, In counts) {
  const Tensor mean = empty_on(means, means.size(-1), accumulation_type(input));
  const Tensor invstd = empty_as(mean);
  const ScalarType dtype = mean.scalar_type();
  // CANN updates the running statistics only together. The 950 also needs them in the dtype of the
  // other statistics, and would give absent ones the input's.
  const auto for_cann = [&](MaybeIn running) {
    return is_given(running) ? running->to(dtype) : at::zeros_like(mean);
  };
  const Tensor new_mean = for_cann(running_mean);
  const Tensor new_var = for_cann(running_var);
  launch(aclnn::BatchNormGatherStatsWithCounts, input, as_dtype(means, dtype),
         as_dtype(invstds, dtype), new_mean, new_var, momentum, eps, as_dtype(counts, dtype), mean,
         invstd);
  if (is_given(running_mean)) running_mean->copy_(new_mean);
  if (is_given(running_var)) running_var->copy_(new_var);
  return {mean, invstd};
}

Tensor batch_norm_elemt(In input, MaybeIn weight, MaybeIn bias, In mean, In invstd, double eps) {
  Tensor out = empty_as(input);
  launch(aclnn::BatchNormElemt, input, weight, bias, mean, invstd, eps, out);
  return out;
}

std::tuple<Tensor, Tensor, Tensor, Tensor> batch_norm_backward_reduce(In grad, In input, In mean,
                                                                      In invstd, MaybeIn weight,
                                                                      bool for_input,
                                                                      bool for_weight,
                                                                      bool for_bias) {
  // Before the 950, CANN writes nothing for an empty input.
  const auto empty_if = [&](bool needed, In model) {
    if (!needed) return Tensor();
    return input.numel() > 0 ? empty_as(model) : empty_as(model).zero_();
  };
  In parameter = is_given(weight) ? *weight : mean;
  const std::array results{empty_if(for_input, mean), empty_if(for_input, mean),
                           empty_if(for_weight, parameter), empty_if(for_bias, parameter)};
  launch(aclnn::BatchNormReduceBackward, grad, input, mean, invstd, weight, for_input, for_weight,
         for_bias, results[0], results[1], results[2], results[3]);
  return {results[0], results[1], results[2], results[3]};
}

Tensor batch_norm_backward_elemt(In grad, In input, In mean, In invstd, MaybeIn weight, In sum,
                                 In centred_sum, In counts) {
  Tensor out = empty_as(input);
  launch(aclnn::BatchNormElemtBackward, grad, input, mean, invstd, weight, sum, centred_sum, counts,
         out);
  return out;
}

Pair batch_norm_update_stats(In input, MaybeIn running_mean, MaybeIn running_var, double momentum) {
  const Tensor channels = input.transpose(0, 1).flatten(1).to(accumulation_type(input));
  const auto [variance, mean] = at::var_mean(channels, 1, /*unbiased=*/false);
  if (is_given(running_mean)) running_mean->mul_(1 - momentum).add_(mean, momentum);
  if (is_given(running_var)) running_var->mul_(1 - momentum).add_(channels.var(1), momentum);
  return {mean, variance};
}

// Scales each slice of `direction` along `dim` so that its norm is the value in `length`.
Pair weight_norm(In direction, In length, int64_t dim) {
  const Tensor norms = at::norm_except_dim(direction.to(accumulation_type(direction)), 2, dim);
  return {(direction * (length / norms)).to(direction.scalar_type()), norms};
}

}  // namespace

ATEN_KERNELS {
  define("native_batch_norm", batch_norm);
  define("native_batch_norm_backward", batch_norm_backward);
  define(
      "_native_batch_norm_legit", +[](In input, MaybeIn weight, MaybeIn bias, Tensor& mean,
                                      Tensor& var, bool training, double momentum, double eps) {
        return at::native_batch_norm(input, weight, bias, mean, var, training, momentum, eps);
      });
  define(
      "_native_batch_norm_legit.no_stats",
      +[](In input, MaybeIn weight, MaybeIn bias, bool training, double momentum, double eps) {
        return at::native_batch_norm(input, weight, bias, std::nullopt, std::nullopt, training,
                                     momentum, eps);
      });
  define("native_layer_norm", layer_norm);
  define("native_layer_norm_backward", layer_norm_backward);
  define("native_group_norm", native_group_norm);
  define("native_group_norm_backward", group_norm_backward);

  define("batch_norm_stats", batch_norm_stats);
  define("batch_norm_gather_stats_with_counts", gather_stats);
  define(
      "batch_norm_gather_stats",
      +[](In input, In means, In invstds, MaybeIn running_mean, MaybeIn running_var,
          double momentum, double eps, int64_t count) {
        return gather_stats(input, means, invstds, running_mean, running_var, momentum, eps,
                            means.new_full({means.size(0)}, count));
      });
  define("batch_norm_elemt", batch_norm_elemt);
  define("batch_norm_backward_reduce", batch_norm_backward_reduce);
  define("batch_norm_backward_elemt", batch_norm_backward_elemt);
  define("batch_norm_update_stats", batch_norm_update_stats);
  define(
      "_batch_norm_with_update", +[](In input, MaybeIn weight, MaybeIn bias, Tensor& mean,
                                     Tensor& var, double momentum, double eps) {
        return std::tuple_cat(
            at::native_batch_norm(input, weight, bias, mean, var, true, momentum, eps),
            std::tuple(empty_on(input, {0}, at::kByte)));
      });
  define(
      "batch_norm_backward",
      +[](In grad, In input, In weight, MaybeIn running_mean, MaybeIn running_var, MaybeIn mean,
          MaybeIn invstd, bool training, double eps, OutputMask output_mask, In /*reserve*/) {
        return at::native_batch_norm_backward(grad, input, weight, running_mean, running_var, mean,
                                              invstd, training, eps, output_mask);
      });
  define("_weight_norm_interface", weight_norm);
  define("_weight_norm_interface_backward", at::_weight_norm_differentiable_backward);
}

}  // namespace npu
