// Fused optimizers and gradient scaling.
#include "csrc/cann/aclnn/optimizer.h"

#include "csrc/ops/registration.h"
#include "csrc/runtime/overflow.h"

namespace npu {
namespace {

using List = TensorList;

double number(double value) { return value; }
double number(In value) { return value.item<double>(); }

// GradScaler's part of a step. CANN's optimizers cannot skip one by themselves, so the host looks.
bool unscale_unless_overflowed(List grads, MaybeIn scale, MaybeIn found_inf) {
  if (is_given(found_inf) && found_inf->item<float>() != 0) return false;
  if (is_given(scale)) at::_foreach_div_(grads, scale->reshape({}));
  return true;
}

template <bool kDecoupled, class Rate>
void adam(List params, List grads, List means, List squares, List peaks, List steps, Rate rate,
          double beta1, double beta2, double decay, double eps, bool amsgrad, bool maximize,
          MaybeIn scale, MaybeIn found_inf) {
  for (const List list : {grads, means, squares, steps, amsgrad ? peaks : params}) {
    TORCH_CHECK(list.size() == params.size(),
                "the lists of a fused optimizer must have equal lengths");
  }
  if (params.empty() || !unscale_unless_overflowed(grads, scale, found_inf)) return;
  // Adam's decay is part of the gradient, which CANN negates as a whole to maximize.
  const auto decayed = !kDecoupled && decay != 0
                           ? at::_foreach_add(grads, params, maximize ? -decay : decay)
                           : grads.vec();
  const auto steps_taken = at::_foreach_add(steps, -1);
  const auto learning_rate = static_cast<float>(number(rate));
  for (size_t i = 0; i < params.size(); ++i) {
    launch(aclnn::ApplyAdamWV2, params[i], means[i], squares[i], amsgrad ? peaks[i] : Tensor(),
           decayed[i], steps_taken[i], learning_rate, static_cast<float>(beta1),
           static_cast<float>(beta2), static_cast<float>(kDecoupled ? decay : 0),
           static_cast<float>(eps), amsgrad, maximize);
  }
}

template <class Rate>
void sgd(List params, List grads, List velocities, double decay, double momentum, Rate rate,
         double dampening, bool nesterov, bool maximize, bool first_step, MaybeIn scale,
         MaybeIn found_inf) {
  if (params.empty()) return;
  if (!unscale_unless_overflowed(grads, scale, found_inf)) {
    // The optimizer has made them uninitialized, and will not call the next step its first.
    if (first_step && !velocities.empty()) at::_foreach_zero_(velocities);
    return;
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
        grad.mul_(inverse_scale.view(IntArrayRef()));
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
