// The fused AdamW step, and the kernels of gradient scaling for mixed precision.
#include "abi/aclnn/optim.h"

#include <cmath>

#include "emulator/numerics/parallel.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

struct AdamStep {
  float beta1, beta2, eps;
  float decay;       // what the weights are multiplied by
  float step_size;   // includes the bias correction of the first moment
  float correction;  // 1 / sqrt of the bias correction of the second moment
  float sign;
};

// `max_v` is AMSGrad's running maximum of v. Without AMSGrad it is v itself.
VECTORIZED void update(const AdamStep& step, int64_t count, float* weight, float* m, float* v,
                       float* max_v, const float* grad) {
  const AdamStep s = step;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float g = s.sign * grad[i];
    const float first = m[i] + (1 - s.beta1) * (g - m[i]);
    const float second = s.beta2 * v[i] + (1 - s.beta2) * g * g;
    m[i] = first;
    v[i] = second;
    const float largest = max_v[i] > second ? max_v[i] : second;
    max_v[i] = largest;
    weight[i] =
        weight[i] * s.decay - s.step_size * first / (std::sqrt(largest) * s.correction + s.eps);
  }
}

}  // namespace

// `step` counts the steps already taken.
KERNEL(ApplyAdamWV2,
       [](Out weight, Out m, Out v, Out max_v, In grad, In step, float lr, float beta1, float beta2,
          float weight_decay, float eps, bool amsgrad, bool maximize) {
         const std::array<Tensor, 5> given{weight, m, v, amsgrad ? max_v : v, grad};
         std::array<Tensor, 5> wide;
         for (size_t i = 0; i < given.size(); ++i) {
           wide[i] = i == 3 && !amsgrad ? wide[2] : widened(given[i]).contiguous();
         }
         const double count = step.item<double>() + 1;
         const AdamStep constants{
             .beta1 = beta1,
             .beta2 = beta2,
             .eps = eps,
             .decay = 1 - lr * weight_decay,
             .step_size = static_cast<float>(lr / (1 - std::pow(beta1, count))),
             .correction = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, count))),
             .sign = maximize ? -1.0F : 1.0F};
         parallel_for(weight.numel(), 32768, [&](int64_t first, int64_t last) {
           const auto at = [&](size_t operand) { return wide[operand].data_ptr<float>() + first; };
           update(constants, last - first, at(0), at(1), at(2), at(3), at(4));
         });
         for (size_t i = 0; i < (amsgrad ? 4 : 3); ++i) {
           if (!wide[i].is_same(given[i])) given[i].copy_(wide[i]);
         }
       });

KERNEL(ForeachNonFiniteCheckAndUnscale, [](TensorList grads, Out found_inf, In inverse_scale) {
  at::_amp_foreach_non_finite_check_and_unscale_(grads, found_inf, inverse_scale);
});

KERNEL(AmpUpdateScale, [](In scale, In growth_tracker, In found_inf, double growth, double backoff,
                          int64_t interval, Out new_scale, Out new_growth_tracker) {
  Tensor next = widened(scale).clone();
  Tensor steps = growth_tracker.clone();
  at::_amp_update_scale_(next, steps, widened(found_inf), growth, backoff, interval);
  new_scale.copy_(next);
  new_growth_tracker.copy_(steps);
});

}  // namespace emu
