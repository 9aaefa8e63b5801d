// Fused optimizers and gradient scaling.
#include "abi/aclnn/optim.h"

#include "csrc/backend/overflow.h"
#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

using List = TensorList;

double to_double(double value) { return value; }
double to_double(In value) { return value.item<double>(); }

// CANN's optimizers cannot skip a step by themselves, so the host reads the flag, which
// synchronizes.
bool has_found_inf(MaybeIn found_inf) {
  return is_given(found_inf) && found_inf->item<float>() != 0;
}

// Converts a 16-bit tensor to float32, and returns any other as it is.
Tensor widened(In tensor) { return tensor.to(accumulation_type(tensor)); }

// Unscales the gradient in place, and also returns it before it is rounded. Neither the scale nor
// an unscaled gradient need fit in float16.
Tensor unscale(Out grad, In scale) {
  Tensor quotient = widened(grad).div_(scale.reshape({}));
  grad.copy_(quotient);
  return quotient;
}

// Runs before anything is written, so that an invalid call leaves the optimizer as it was.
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

// One step of AdamW for one parameter. `max_exp_avg_sq` is defined only for AMSGrad.
struct AdamStep {
  // Returns false if CANN refuses, in which case nothing has been written.
  bool try_native(Out param, In grad, Out exp_avg, Out exp_avg_sq, Out max_exp_avg_sq,
                  In steps_taken) const {
    // The chips without bfloat16 have no kernel, and say so only when it is too late to compose.
    return chip().has_bfloat16 &&
           try_launch(aclnn::ApplyAdamWV2, param, exp_avg, exp_avg_sq, max_exp_avg_sq, grad,
                      steps_taken, static_cast<float>(lr), static_cast<float>(beta1),
                      static_cast<float>(beta2), static_cast<float>(weight_decay),
                      static_cast<float>(eps), max_exp_avg_sq.defined(), maximize);
  }

  void compose(Out param, In grad, Out exp_avg, Out exp_avg_sq, Out max_exp_avg_sq,
               In steps_taken) const {
    const ScalarType dtype = accumulation_type(param);
    const Tensor step = steps_taken.reshape({}).to(dtype) + 1;
    const auto bias_correction = [&](double beta) { return -(step * std::log(beta)).expm1(); };
    const Tensor gradient = (maximize ? -grad : grad).to(dtype);
    const Tensor first = exp_avg.to(dtype).lerp_(gradient, 1 - beta1);
    Tensor second = exp_avg_sq.to(dtype).mul_(beta2).addcmul_(gradient, gradient, 1 - beta2);
    exp_avg.copy_(first);
    exp_avg_sq.copy_(second);
    if (max_exp_avg_sq.defined()) {
      second = at::maximum(max_exp_avg_sq, second);
      max_exp_avg_sq.copy_(second);
    }
    const Tensor denominator = (second.sqrt() / bias_correction(beta2).sqrt()).add_(eps);
    param.copy_(param.to(dtype)
                    .mul_(1 - lr * weight_decay)
                    .addcdiv_(first / bias_correction(beta1), denominator, -lr));
  }

  double lr, beta1, beta2, weight_decay, eps;
  bool maximize;
};

// No Refusal may leave this function, since the fallback would redo a step that is partly applied.
template <bool kDecoupled, class LearningRate>
void adam(List params, List grads, List exp_avgs, List exp_avg_sqs, List max_exp_avg_sqs,
          List steps, LearningRate lr, double beta1, double beta2, double weight_decay, double eps,
          bool amsgrad, bool maximize, MaybeIn scale, MaybeIn found_inf) {
  check_lists(params, {grads, exp_avgs, exp_avg_sqs, amsgrad ? max_exp_avg_sqs : params});
  TORCH_CHECK(steps.size() == params.size(),
              "the lists of a fused optimizer must have equal lengths");
  if (params.empty() || has_found_inf(found_inf)) return;
  const AdamStep step{to_double(lr), beta1, beta2, kDecoupled ? weight_decay : 0, eps, maximize};
  const auto steps_taken = at::_foreach_add(steps, -1);
  for (size_t i = 0; i < params.size(); ++i) {
    Tensor grad = is_given(scale) ? unscale(grads[i], *scale) : grads[i];
    // Adam adds the weight decay to the gradient, and `maximize` later negates the sum.
    if (!kDecoupled && weight_decay != 0)
      grad = grad.add(params[i], maximize ? -weight_decay : weight_decay);
    const Tensor max_exp_avg_sq = amsgrad ? max_exp_avg_sqs[i] : Tensor();
    // CANN takes the gradient in the parameter's dtype. Only float16 would lose range by that.
    if (params[i].scalar_type() == at::kBFloat16) grad = grad.to(at::kBFloat16);
    if (grad.dtype() != params[i].dtype() ||
        !step.try_native(params[i], grad, exp_avgs[i], exp_avg_sqs[i], max_exp_avg_sq,
                         steps_taken[i])) {
      step.compose(params[i], grad, exp_avgs[i], exp_avg_sqs[i], max_exp_avg_sq, steps_taken[i]);
    }
  }
}

template <class LearningRate>
void sgd(List params, List grads, List momentum_buffers, double weight_decay, double momentum,
         LearningRate lr, double dampening, bool nesterov, bool maximize, bool first_step,
         MaybeIn scale, MaybeIn found_inf) {
  check_lists(params, {grads, momentum_buffers.empty() ? params : momentum_buffers});
  if (params.empty()) return;
  if (has_found_inf(found_inf)) {
    // The optimizer has just allocated the buffers uninitialized, and will not treat the next step
    // as its first.
    if (first_step && !momentum_buffers.empty()) at::_foreach_zero_(momentum_buffers);
    return;
  }
  if (is_given(scale)) {
    for (In grad : grads) unscale(grad, *scale);
  }
  auto directions = maximize ? at::_foreach_neg(grads) : grads.vec();
  if (weight_decay != 0) directions = at::_foreach_add(directions, params, weight_decay);
  if (!momentum_buffers.empty()) {
    if (first_step) {
      at::_foreach_copy_(momentum_buffers, directions);
    } else {
      at::_foreach_mul_(momentum_buffers, momentum);
      at::_foreach_add_(momentum_buffers, directions, 1 - dampening);
    }
    directions = nesterov ? at::_foreach_add(directions, momentum_buffers, momentum)
                          : momentum_buffers.vec();
  }
  at::_foreach_add_(params, directions, -to_double(lr));
}

void check_and_unscale(List grads, Tensor& found_inf, In inverse_scale) {
  TORCH_CHECK(found_inf.numel() == 1 && found_inf.scalar_type() == at::kFloat,
              "found_inf must be a 1-element float tensor.");
  TORCH_CHECK(inverse_scale.numel() == 1 && inverse_scale.scalar_type() == at::kFloat,
              "inv_scale must be a 1-element float tensor.");
  if (chip().saturates) {  // an overflow sets a flag and leaves no inf in the gradients
    const Stream stream = Stream::current(found_inf.device().index());
    if (has_overflowed(stream)) found_inf.fill_(1);
  }
  constexpr size_t kTensorsInLaunch = 48;
  for (size_t start = 0; start < grads.size(); start += kTensorsInLaunch) {
    const List chunk = grads.slice(start, std::min(kTensorsInLaunch, grads.size() - start));
    try {
      launch<Launch::kExactly>(aclnn::ForeachNonFiniteCheckAndUnscale, chunk, found_inf,
                               inverse_scale);
    } catch (const Refusal&) {
      for (In grad : chunk) {
        found_inf.masked_fill_(grad.isfinite().all().logical_not(), 1);
        grad.copy_(widened(grad).mul_(inverse_scale.view(IntArrayRef())));
      }
    }
  }
}

// Composed, since no released CANN is known to have an entry for it.
Tensor& update_scale(Tensor& scale, Tensor& growth_tracker, In found_inf, double growth,
                     double backoff, int64_t interval) {
  if (chip().saturates) clear_overflow(Stream::current(scale.device().index()));
  const Tensor overflowed = (found_inf != 0).view(scale.sizes());
  const Tensor should_grow = (growth_tracker.add_(1) == interval).view(scale.sizes());
  const Tensor grown = scale * growth;
  scale.copy_(at::where(overflowed, scale * backoff,
                        at::where(should_grow & (grown != INFINITY), grown, scale)));
  growth_tracker.masked_fill_((overflowed | should_grow).view(growth_tracker.sizes()), 0);
  return scale;
}

}  // namespace

ATEN_KERNELS {
  define("_fused_adam_", adam<false, double>);
  define("_fused_adam_.tensor_lr", adam<false, In>);
  define("_fused_adamw_", adam<true, double>);
  define("_fused_adamw_.tensor_lr", adam<true, In>);
  define("_fused_sgd_", sgd<double>);
  define("_fused_sgd_.tensor_lr", sgd<In>);
  define("_amp_foreach_non_finite_check_and_unscale_", check_and_unscale);
  define("_amp_update_scale_", update_scale);
}

}  // namespace npu
