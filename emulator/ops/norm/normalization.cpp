// Batch, layer and group norm with their gradients, and the gradient of RMS norm.
#include "abi/aclnn/norm.h"

#include "emulator/ops/norm/batch_norm_planes.h"
#include "emulator/ops/norm/empty_statistics.h"

namespace emu {
namespace {

std::optional<Tensor> parameter(In tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return std::nullopt;
  return widened(tensor).contiguous();
}

Tensor dense(In tensor) { return widened(tensor).contiguous(); }

void store_gradients(Bools wanted, const std::tuple<Tensor, Tensor, Tensor>& gradients, Out input,
                     Out weight, Out bias) {
  if (wanted[0]) store(input, std::get<0>(gradients));
  if (wanted[1]) store(weight, std::get<1>(gradients));
  if (wanted[2]) store(bias, std::get<2>(gradients));
}

// ATen computes a parameter's gradient only if there is such a parameter.
Tensor parameter_or_ones(In tensor, IntArrayRef sizes) {
  return tensor.defined() && tensor.numel() > 0 ? dense(tensor) : at::ones(sizes, at::kFloat);
}

Tensor for_each_channel(const std::optional<Tensor>& given, In input, double other = 0) {
  return given ? given->view({input.size(1)}) : at::full({input.size(1)}, other, at::kFloat);
}

// Before the 950, batch norm's saveInvstd holds the variance, despite its name.
bool saves_variance() { return operator_settings().chip.family != Family::k950; }

// Whether batch norm computes the variance as the mean square less the squared mean, in float32.
bool sums_squares(In input) {
  const Family family = operator_settings().chip.family;
  return family == Family::k310P || (family != Family::k950 && input.size(1) < 64);
}

// Whether layer norm's kernel gives its statistics in the weight's dtype, and not in float32.
bool narrows_statistics(In input, ScalarType weight_dtype, int64_t width) {
  if (weight_dtype == at::kFloat) return false;
  switch (operator_settings().chip.family) {
    case Family::k950:
      return false;
    case Family::k310P:
      return width != 20 && width != 40;
    default:
      return !(input.scalar_type() == at::kBFloat16 && (width == 1024 || width == 4096)) &&
             !(width < 64 && width % 16 != 0);
  }
}

template <bool kMayNarrow>
void layer_norm_kernel(In input, IntArrayRef shape, In weight, In bias, double eps, Out out,
                       Out mean_out, Out rstd_out) {
  if (input.numel() == 0) return store_empty_statistics(mean_out, rstd_out);
  const auto [result, mean, rstd] =
      at::native_layer_norm(widened(input), shape, parameter(weight), parameter(bias), eps);
  store(out, result);
  const ScalarType dtype = (weight.defined() ? weight
                            : bias.defined() ? bias
                                             : input)
                               .scalar_type();
  const bool narrows =
      kMayNarrow && narrows_statistics(input, dtype, c10::multiply_integers(shape));
  store(mean_out, narrows ? converted(mean, dtype) : mean);
  store(rstd_out, narrows ? converted(rstd, dtype) : rstd);
}

}  // namespace

KERNEL(BatchNorm, [](In input, In weight, In bias, Out running_mean, Out running_var, bool training,
                     double momentum, double eps, Out out, Out saved_mean, Out saved_invstd) {
  if (input.numel() == 0) return store_empty_statistics(saved_mean, saved_invstd);
  const auto mean = parameter(running_mean);
  const auto var = parameter(running_var);
  if (!training) {
    return store(out, std::get<0>(at::native_batch_norm(
                          widened(input), parameter(weight), parameter(bias),
                          for_each_channel(mean, input), for_each_channel(var, input, 1),
                          /*training=*/false, momentum, eps)));
  }
  if (sums_squares(input) || (eps > 0 && suits_plane_kernels(input, {out}))) {
    const Tensor result = out.is_contiguous() ? out : temporary(out.sizes(), out.scalar_type());
    const auto [average, variance] = normalize_planes(
        input.contiguous(), for_each_channel(parameter(weight), input, 1),
        for_each_channel(parameter(bias), input), eps, sums_squares(input), result);
    if (!result.is_same(out)) out.copy_(result);
    const double count = static_cast<double>(input.numel()) / static_cast<double>(input.size(1));
    if (mean) store(running_mean, *mean * (1 - momentum) + average * momentum);
    if (var)
      store(running_var, *var * (1 - momentum) + variance * (momentum * count / (count - 1)));
    store(saved_mean, average);
    return store(saved_invstd, saves_variance() ? variance : (variance + eps).rsqrt());
  }
  const auto [result, batch_mean, invstd] = at::native_batch_norm(
      widened(input), parameter(weight), parameter(bias), mean, var, training, momentum, eps);
  store(out, result);
  if (mean) store(running_mean, *mean);
  if (var) store(running_var, *var);
  store(saved_mean, batch_mean);
  store(saved_invstd, saves_variance() ? (invstd.pow(-2) - eps).clamp_min(0) : invstd);
});

KERNEL(BatchNormBackward, [](In grad, In input, In weight, In running_mean, In running_var,
                             In saved_mean, In saved_invstd, bool training, double eps,
                             Bools wanted, Out grad_input, Out grad_weight, Out grad_bias) {
  // A statistic that is absent is 0 or 1.
  const Tensor mean = for_each_channel(parameter(training ? saved_mean : running_mean), input);
  const Tensor spread =
      for_each_channel(parameter(training ? saved_invstd : running_var), input, 1);
  const Tensor invstd = training && saves_variance() ? (spread + eps).rsqrt() : spread;
  if (training && gradient_mask(wanted)[0] && suits_plane_kernels(input, {grad, grad_input})) {
    const auto [for_weight, for_bias] = normalize_planes_backward(
        grad, input, for_each_channel(parameter(weight), input, 1), mean, invstd, grad_input);
    if (wanted[1]) store(grad_weight, for_weight);
    if (wanted[2]) store(grad_bias, for_bias);
    return;
  }
  store_gradients(wanted,
                  at::native_batch_norm_backward(
                      widened(grad), widened(input), parameter_or_ones(weight, input.size(1)), mean,
                      spread, mean, invstd, training, eps, gradient_mask(wanted)),
                  grad_input, grad_weight, grad_bias);
});

KERNEL(LayerNorm, layer_norm_kernel<true>);
KERNEL(FastLayerNorm, layer_norm_kernel<false>);

KERNEL(LayerNormBackward,
       [](In grad, In input, IntArrayRef shape, In mean, In rstd, In weight, In bias, Bools wanted,
          Out grad_input, Out grad_weight, Out grad_bias) {
         store_gradients(
             wanted,
             at::native_layer_norm_backward(dense(grad), dense(input), shape, dense(mean),
                                            dense(rstd), parameter_or_ones(weight, shape),
                                            parameter_or_ones(bias, shape), gradient_mask(wanted)),
             grad_input, grad_weight, grad_bias);
       });

KERNEL(GroupNorm, [](In input, In weight, In bias, int64_t batch, int64_t channels, int64_t area,
                     int64_t groups, double eps, Out out, Out mean_out, Out rstd_out) {
  if (input.numel() == 0) return store_empty_statistics(mean_out, rstd_out);
  const auto [result, mean, rstd] = at::native_group_norm(
      dense(input), parameter(weight), parameter(bias), batch, channels, area, groups, eps);
  store(out, result);
  store(mean_out, mean);
  store(rstd_out, rstd);
});

KERNEL(GroupNormBackward, [](In grad, In input, In mean, In rstd, In weight, int64_t batch,
                             int64_t channels, int64_t area, int64_t groups, Bools wanted,
                             Out grad_input, Out grad_weight, Out grad_bias) {
  store_gradients(
      wanted,
      at::native_group_norm_backward(dense(grad), dense(input), dense(mean), dense(rstd),
                                     parameter_or_ones(weight, channels), batch, channels, area,
                                     groups, gradient_mask(wanted)),
      grad_input, grad_weight, grad_bias);
});

KERNEL(RmsNormGrad, [](In grad, In input, In rstd, In gamma, Out grad_input, Out grad_gamma) {
  const int64_t width = gamma.numel();
  const Tensor scale = rstd.reshape({-1, 1});
  const Tensor normed = widened(input).reshape({-1, width}) * scale;
  const Tensor dy = widened(grad).reshape({-1, width});
  const Tensor weighted = dy * widened(gamma).reshape({width});
  const Tensor along_input = (weighted * normed).mean(1, /*keepdim=*/true);
  store(grad_input, (weighted - normed * along_input).mul_(scale).view(input.sizes()));
  store(grad_gamma, (dy * normed).sum(0).view(gamma.sizes()));
});

}  // namespace emu
