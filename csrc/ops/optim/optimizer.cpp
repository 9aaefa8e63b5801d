// Fused optimizers and gradient scaling.
#include "abi/aclnn/optim.h"

#include "csrc/backend/overflow.h"
#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

using List = TensorList;

double number(double value) { return value; }
double number(In value) { return value.item<double>(); }

// CANN's optimizers cannot skip a step by themselves, so the host looks.
bool has_found_inf(MaybeIn found_inf) {
  return is_given(found_inf) && found_inf->item<float>() != 0;
}

// The tensor itself, unless it has only 16 bits.
Tensor widened(In tensor) { return tensor.to(accumulation_type(tensor)); }

// Also gives the quotient before it is rounded. Neither a scale nor an unscaled gradient need fit
// in float16.
Tensor unscale(Out grad, In scale) {
  Tensor quotient = widened(grad).div_(scale.reshape({}));
  grad.copy_(quotient);
  return quotient;
}

// Before anything is written, so that a bad call leaves the optimizer as it was.
void check_lists(List params, std::initializer_list<List> lists) {
  for (const List list : lists) {
    TORCH_CHECK(list.size() == params.size(),
                "the lists of a fused optimizer must have equal lengths");
    for (size_t i = 0; i < list.size(); ++i) {
      TORCH_CHECK(params[i].is_floating_point(),
                  "a fused optimizer needs floating-point parameters, but got ",
                  params[i].scalar_type());
      TORCH_CHECK(list[i].sizes() == params[i].sizes() && list[i].device() == params[i].device(),
                  "a fused optimizer's gradients and states need the shape and device of their "
                  "parameter, but got ",
                  list[i].sizes(), " on ", list[i].device(), " for ", params[i].sizes(), " on ",
                  params[i].device());
    }
  }
}

// One step of AdamW for one parameter. `peak` is defined only for AMSGrad.
struct AdamStep {
  // False if CANN refuses. Nothing has been written then.
  bool try_native(Out param, In grad, Out mean, Out square, Out peak, In steps_taken) const {
    return try_launch(aclnn::ApplyAdamWV2, param, mean, square, peak, grad, steps_taken,
                      static_cast<float>(rate), static_cast<float>(beta1),
                      static_cast<float>(beta2), static_cast<float>(decay), static_cast<float>(eps),
                      peak.defined(), maximize);
  }

  void compose(Out param, In grad, Out mean, Out square, Out peak, In steps_taken) const {
    const ScalarType dtype = accumulation_type(param);
    const Tensor step = steps_taken.reshape({}).to(dtype) + 1;
    const auto bias_correction = [&](double beta) { return -(step * std::log(beta)).expm1(); };
    const Tensor slope = (maximize ? -grad : grad).to(dtype);
    const Tensor first = mean.to(dtype).lerp_(slope, 1 - beta1);
    Tensor second = square.to(dtype).mul_(beta2).addcmul_(slope, slope, 1 - beta2);
    mean.copy_(first);
    square.copy_(second);
    if (peak.defined()) {
      second = at::maximum(peak, second);
      peak.copy_(second);
    }
    const Tensor spread = (second.sqrt() / bias_correction(beta2).sqrt()).add_(eps);
    param.copy_(param.to(dtype)
                    .mul_(1 - rate * decay)
                    .addcdiv_(first / bias_correction(beta1), spread, -rate));
  }

  double rate, beta1, beta2, decay, eps;
  bool maximize;
};

// No Refusal may leave this function: the fallback would start again on what is partly updated.
template <bool kDecoupled, class Rate>
void adam(List params, List grads, List means, List squares, List peaks, List steps, Rate rate,
          double beta1, double beta2, double decay, double eps, bool amsgrad, bool maximize,
          MaybeIn scale, MaybeIn found_inf) {
  check_lists(params, {grads, means, squares, amsgrad ? peaks : params});
  TORCH_CHECK(steps.size() == params.size(),
              "the lists of a fused optimizer must have equal lengths");
  if (params.empty() || has_found_inf(found_inf)) return;
  const AdamStep step{number(rate), beta1, beta2, kDecoupled ? decay : 0, eps, maximize};
  const auto steps_taken = at::_foreach_add(steps, -1);
  for (size_t i = 0; i < params.size(); ++i) {
    Tensor grad = is_given(scale) ? unscale(grads[i], *scale) : grads[i];
    // Adam's decay is part of the gradient, which is negated as a whole to maximize.
    if (!kDecoupled && decay != 0) grad = grad.add(params[i], maximize ? -decay : decay);
    const Tensor peak = amsgrad ? peaks[i] : Tensor();
    // CANN takes the gradient in the parameter's dtype. Only float16 would lose range by that.
    if (params[i].scalar_type() == at::kBFloat16) grad = grad.to(at::kBFloat16);
    if (grad.dtype() != params[i].dtype() ||
        !step.try_native(params[i], grad, means[i], squares[i], peak, steps_taken[i])) {
      step.compose(params[i], grad, means[i], squares[i], peak, steps_taken[i]);
    }
  }
}

template <class Rate>
void sgd(List params, List grads, List velocities, double decay, double momentum, Rate rate,
         double dampening, bool nesterov, bool maximize, bool first_step, MaybeIn scale,
         MaybeIn found_inf) {
  check_lists(params, {grads, velocities.empty() ? params : velocities});
  if (params.empty()) return;
  if (has_found_inf(found_inf)) {
    // The optimizer has made them uninitialized, and will not call the next step its first.
    if (first_step && !velocities.empty()) at::_foreach_zero_(velocities);
    return;
  }
  if (is_given(scale)) {
    for (In grad : grads) unscale(grad, *scale);
  }
  auto directions = maximize ? at::_foreach_neg(grads) : grads.vec();
  if (decay != 0) directions = at::_foreach_add(directions, params, decay);
  if (!velocities.empty()) {
    if (first_step) {
      at::_foreach_copy_(velocities, directions);
    } else {
      at::_foreach_mul_(velocities, momentum);
      at::_foreach_add_(velocities, directions, 1 - dampening);
    }
    directions = nesterov ? at::_foreach_add(directions, velocities, momentum) : velocities.vec();
  }
  at::_foreach_add_(params, directions, -number(rate));
}

void check_and_unscale(List grads, Tensor& found_inf, In inverse_scale) {
  TORCH_CHECK(found_inf.numel() == 1 && found_inf.scalar_type() == at::kFloat,
              "found_inf must be a 1-element float tensor.");
  TORCH_CHECK(inverse_scale.numel() == 1 && inverse_scale.scalar_type() == at::kFloat,
              "inv_scale must be a 1-element float tensor.");
  if (chip().saturates) {  // the gradients hold no inf to find
    const Stream stream = Stream::current(found_inf.device().index());
    if (has_overflowed(stream)) found_inf.fill_(1);
  }
  constexpr size_t kTensorsInLaunch = 48;
  for (size_t start = 0; start < grads.size(); start += kTensorsInLaunch) {
    const List some = grads.slice(start, std::min(kTensorsInLaunch, grads.size() - start));
    try {
      launch<Launch::kExactly>(aclnn::ForeachNonFiniteCheckAndUnscale, some, found_inf,
                               inverse_scale);
    } catch (const Refusal&) {
      for (In grad : some) {
        found_inf.masked_fill_(grad.isfinite().all().logical_not(), 1);
        grad.copy_(widened(grad).mul_(inverse_scale.view(IntArrayRef())));
      }
    }
  }
}

// Composed, since no released CANN is known to have an entry for it.
Tensor& update_scale(Tensor& scale, Tensor& clean_steps, In found_inf, double growth,
                     double backoff, int64_t interval) {
  if (chip().saturates) clear_overflow(Stream::current(scale.device().index()));
  const Tensor overflowed = (found_inf != 0).view(scale.sizes());
  const Tensor due = (clean_steps.add_(1) == interval).view(scale.sizes());
  const Tensor grown = scale * growth;
  scale.copy_(
      at::where(overflowed, scale * backoff, at::where(due & (grown != INFINITY), grown, scale)));
  clean_steps.masked_fill_((overflowed | due).view(clean_steps.sizes()), 0);
  return scale;
}

}  // namespace

ATEN_KERNELS {
  define(library, "_fused_adam_", adam<false, double>);
  define(library, "_fused_adam_.tensor_lr", adam<false, In>);
  define(library, "_fused_adamw_", adam<true, double>);
  define(library, "_fused_adamw_.tensor_lr", adam<true, In>);
  define(library, "_fused_sgd_", sgd<double>);
  define(library, "_fused_sgd_.tensor_lr", sgd<In>);
  define(library, "_amp_foreach_non_finite_check_and_unscale_", check_and_unscale);
  define(library, "_amp_update_scale_", update_scale);
}

}  // namespace npu
