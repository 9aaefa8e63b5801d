// Activations, softmax and their gradients.
#include "abi/aclnn/pointwise.h"

#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

// ATen's softmax and GELU kernels need a contiguous output of the operand's dtype, so this computes
// into a temporary if `out` is not one.
template <class Compute>
void with_contiguous_output(Out out, In operand, const Compute& compute) {
  if (out.is_contiguous() && out.dtype() == operand.dtype()) return compute(out);
  Tensor dense = temporary(out.sizes(), operand.scalar_type());
  compute(dense);
  out.copy_(dense);
}

constexpr double kFastGeluSlope = 1.702;

}  // namespace

KERNEL(Relu, [](In self, Out out) { at::cpu::clamp_min_out(out, self, 0); });
KERNEL(Silu, [](In self, Out out) { at::cpu::silu_out(out, self); });
KERNEL(SiluBackward,
       [](In grad, In self, Out out) { at::cpu::silu_backward_out(out, grad, self); });
KERNEL(TanhBackward, [](In grad, In y, Out out) { at::cpu::tanh_backward_out(out, grad, y); });
KERNEL(SigmoidBackward,
       [](In grad, In y, Out out) { at::cpu::sigmoid_backward_out(out, grad, y); });

KERNEL(GeluV2, [](In self, int64_t approximate, Out out) {
  TORCH_CHECK(approximate == 0 || approximate == 1, "approximate is ", approximate, ", not 0 or 1");
  with_contiguous_output(out, self, [&](Out result) {
    at::cpu::gelu_out(result, self, approximate == 1 ? "tanh" : "none");
  });
});
KERNEL(GeluBackwardV2, [](In grad, In self, std::string_view approximate, Out out) {
  with_contiguous_output(
      out, self, [&](Out result) { at::cpu::gelu_backward_out(result, grad, self, approximate); });
});

KERNEL(Threshold, [](In self, const Scalar& threshold, const Scalar& value, Out out) {
  at::cpu::threshold_out(out, self, threshold, value);
});
KERNEL(ThresholdBackward, [](In grad, In self, const Scalar& threshold, Out out) {
  at::cpu::threshold_backward_out(out, grad, self, threshold);
});

KERNEL(LeakyRelu,
       [](In self, const Scalar& slope, Out out) { at::cpu::leaky_relu_out(out, self, slope); });
KERNEL(LeakyReluBackward, [](In grad, In self, const Scalar& slope, bool self_is_result, Out out) {
  at::cpu::leaky_relu_backward_out(out, grad, self, slope, self_is_result);
});

KERNEL(Elu, [](In self, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale,
               Out out) { at::cpu::elu_out(out, self, alpha, scale, input_scale); });
KERNEL(EluBackward, [](In grad, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale,
                       bool is_result, In self_or_result, Out out) {
  at::cpu::elu_backward_out(out, grad, alpha, scale, input_scale, is_result, self_or_result);
});

KERNEL(Softplus, [](In self, const Scalar& beta, const Scalar& threshold, Out out) {
  at::cpu::softplus_out(out, self, beta, threshold);
});
KERNEL(SoftplusBackward,
       [](In grad, In self, const Scalar& beta, const Scalar& threshold, Out out) {
         at::cpu::softplus_backward_out(out, grad, self, beta, threshold);
       });

KERNEL(Hardtanh, [](In self, const Scalar& low, const Scalar& high, Out out) {
  at::cpu::hardtanh_out(out, self, low, high);
});
KERNEL(HardtanhBackward, [](In grad, In self, const Scalar& low, const Scalar& high, Out out) {
  at::cpu::hardtanh_backward_out(out, grad, self, low, high);
});

KERNEL(Softmax, [](In self, int64_t dim, Out out) {
  with_contiguous_output(out, self,
                         [&](Out dense) { at::cpu::_softmax_out(dense, self, dim, false); });
});
KERNEL(LogSoftmax, [](In self, int64_t dim, Out out) {
  with_contiguous_output(out, self,
                         [&](Out dense) { at::cpu::_log_softmax_out(dense, self, dim, false); });
});
KERNEL(SoftmaxBackward, [](In grad, In y, int64_t dim, Out out) {
  with_contiguous_output(out, grad, [&](Out dense) {
    at::cpu::_softmax_backward_data_out(dense, grad, y, dim, grad.scalar_type());
  });
});
KERNEL(LogSoftmaxBackward, [](In grad, In y, int64_t dim, Out out) {
  with_contiguous_output(out, grad, [&](Out dense) {
    at::cpu::_log_softmax_backward_data_out(dense, grad, y, dim, grad.scalar_type());
  });
});

// The older entries have only the tanh approximation.
KERNEL(Gelu, [](In self, Out out) { store(out, at::gelu(self, "tanh")); });
KERNEL(GeluBackward,
       [](In grad, In self, Out out) { store(out, at::gelu_backward(grad, self, "tanh")); });

IN_PLACE(Relu);

KERNEL(Celu, [](In self, const Scalar& alpha, Out out) { store(out, at::celu(self, alpha)); });
KERNEL(Mish, [](In self, Out out) { at::cpu::mish_out(out, self); });
KERNEL(MishBackward, [](In grad, In self, Out out) { store(out, at::mish_backward(grad, self)); });
KERNEL(Hardshrink,
       [](In self, const Scalar& limit, Out out) { at::cpu::hardshrink_out(out, self, limit); });
KERNEL(HardshrinkBackward, [](In grad, In self, const Scalar& limit, Out out) {
  at::cpu::hardshrink_backward_out(out, grad, self, limit);
});
KERNEL(Softshrink,
       [](In self, const Scalar& limit, Out out) { at::cpu::softshrink_out(out, self, limit); });
KERNEL(SoftshrinkBackward, [](In grad, In self, const Scalar& limit, Out out) {
  at::cpu::softshrink_backward_out(out, grad, self, limit);
});
KERNEL(Hardsigmoid, [](In self, Out out) { store(out, at::hardsigmoid(self.to(at::kFloat))); });
KERNEL(HardsigmoidBackward,
       [](In grad, In self, Out out) { at::cpu::hardsigmoid_backward_out(out, grad, self); });
KERNEL(Hardswish, [](In self, Out out) { at::cpu::hardswish_out(out, self); });
KERNEL(HardswishBackwardV2,
       [](In grad, In self, Out out) { store(out, at::hardswish_backward(grad, self)); });
// This older entry includes -3 and 3 in the quadratic part.
KERNEL(HardswishBackward, [](In grad, In self, Out out) {
  const Tensor x = widened(self);
  store(out, at::where(x.abs() <= 3, x / 3 + 0.5, (x > 3).to(at::kFloat)) * grad);
});

KERNEL(FastGelu, [](In self, Out out) {
  store(out, (widened(self) * kFastGeluSlope).sigmoid_().mul_(self));
});
KERNEL(FastGeluBackward, [](In grad, In self, Out out) {
  store(out, at::silu_backward(widened(grad), widened(self) * kFastGeluSlope));
});

KERNEL(Glu, [](In self, int64_t dim, Out out) { store(out, at::glu(self, dim)); });
KERNEL(GluBackward, [](In grad, In self, int64_t dim, Out out) {
  store(out, at::glu_backward(widened(grad), widened(self), dim));
});

KERNEL(Prelu,
       [](In self, In weight, Out out) { store(out, at::prelu(self, weight.reshape({-1}))); });
KERNEL(PreluBackward, [](In grad, In self, In weight, Out grad_input, Out grad_weight) {
  at::DimVector sizes(self.dim(), 1);
  if (self.dim() > 1) sizes[1] = weight.numel();
  const auto [for_input, for_weight] =
      at::_prelu_kernel_backward(widened(grad), widened(self), widened(weight).reshape(sizes));
  store(grad_input, for_input);
  store(grad_weight, for_weight.sum_to_size(sizes).view(grad_weight.sizes()));
});

KERNEL(LogSigmoidForward,
       [](In self, Out out, Out /*buffer*/) { store(out, at::log_sigmoid(self)); });
KERNEL(LogSigmoidBackward, [](In grad, In self, In /*buffer*/, Out out) {
  store(out, widened(self).neg().sigmoid_().mul_(grad));
});

IN_PLACE(Celu);
IN_PLACE(Elu);
IN_PLACE(Hardsigmoid);
IN_PLACE(Hardswish);
IN_PLACE(Hardtanh);
IN_PLACE(LeakyRelu);
IN_PLACE(Mish);
IN_PLACE(Threshold);

}  // namespace emu
