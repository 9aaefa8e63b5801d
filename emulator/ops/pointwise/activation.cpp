// Activations, softmax and their gradients.
#include "abi/aclnn/pointwise.h"

#include <cfloat>
#include <cmath>

#include "emulator/opapi/kernel.h"
#include "emulator/ops/pointwise/arithmetic.h"
#include "emulator/ops/pointwise/output_cast.h"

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

// CANN's softmax kernels compute in float32 and round once. Some of ATen's round the row's sum to a
// 16-bit operand's dtype, which shifts the whole row.
template <class Softmax>
void softmax_in_float32(const Softmax& softmax, In self, int64_t dim, Out out) {
  if (!at::isReducedFloatingType(self.scalar_type())) {
    softmax(out, self, dim, false);
    return;
  }
  Tensor result = temporary(self.sizes(), at::kFloat);
  out.copy_(softmax(result, converted(self, at::kFloat), dim, false));
}

// Calls compute(result, grad, self) with the two operands in their common dtype.
template <class Compute>
void with_promoted_operands(In grad, In self, Out out, const Compute& compute) {
  if (grad.dtype() == out.dtype() && self.dtype() == out.dtype()) [[likely]] {
    compute(out, grad, self);
    return;
  }
  const ScalarType dtype = c10::promoteTypes(grad.scalar_type(), self.scalar_type());
  compute_then_cast(dtype, out, [&](Out result) {
    compute(result, converted(grad, dtype), converted(self, dtype));
  });
}

// The kernels take their constants as float32 attributes, whatever the tensor's dtype.
double as_attribute(const Scalar& scalar) { return static_cast<float>(scalar.toDouble()); }

// Converts a scalar to a tensor's dtype with no check for overflow.
Scalar as_element_of(In tensor, const Scalar& scalar) {
  if (tensor.is_floating_point()) return rounded_to(tensor.scalar_type(), scalar.toDouble());
  return at::scalar_tensor(scalar, scalar.type()).to(tensor.scalar_type()).item();
}

void gelu_gradient(In grad, In self, std::string_view approximate, Out out) {
  with_promoted_operands(grad, self, out, [&](Out result, In dy, In x) {
    with_contiguous_output(
        result, x, [&](Out dense) { at::cpu::gelu_backward_out(dense, dy, x, approximate); });
  });
}

// The kernels multiply the gradient by a slope, so an infinite gradient gives NaN where that is 0.
void hardswish_gradient(In grad, In x, In above_minus_three, In below_three, Out out) {
  store(out, at::where(below_three, at::where(above_minus_three, x / 3 + 0.5, 0), 1) * grad);
}

constexpr double kFastGeluSlope = 1.702;

}  // namespace

KERNEL(Relu, [](In self, Out out) { at::cpu::clamp_min_out(out, self, 0); });
KERNEL(Silu, [](In self, Out out) { at::cpu::silu_out(out, self); });
KERNEL(SiluBackward, [](In grad, In self, Out out) {
  with_promoted_operands(
      grad, self, out, [](Out result, In dy, In x) { at::cpu::silu_backward_out(result, dy, x); });
});
KERNEL(TanhBackward, [](In grad, In y, Out out) { at::cpu::tanh_backward_out(out, grad, y); });
KERNEL(SigmoidBackward, [](In grad, In output, Out out) {
  with_promoted_operands(grad, output, out, [](Out result, In dy, In y) {
    at::cpu::sigmoid_backward_out(result, dy, y);
  });
});

KERNEL(GeluV2, [](In self, int64_t approximate, Out out) {
  with_contiguous_output(out, self, [&](Out result) {
    at::cpu::gelu_out(result, self, approximate == 1 ? "tanh" : "none");
  });
});
KERNEL(GeluBackwardV2, gelu_gradient);

// The closed kernel is assumed to compute int32 in float32, since its page promises only 24 bits.
KERNEL(Threshold, [](In self, const Scalar& threshold, const Scalar& value, Out out) {
  const Tensor x = self.scalar_type() == at::kInt ? converted(self, at::kFloat) : self;
  compute_then_cast(x.scalar_type(), out, [&](Out result) {
    at::cpu::threshold_out(result, x, as_element_of(self, threshold), as_element_of(self, value));
  });
});

// A tiny threshold counts as 0 and selects ReLU's kernel. On the 950, that multiplies by a mask.
KERNEL(ThresholdBackward, [](In grad, In self, const Scalar& threshold, Out out) {
  const double limit = as_attribute(threshold);
  const bool is_relu = std::abs(limit) <= FLT_EPSILON;
  if (is_relu && is_950()) return store(out, grad * (self <= 0).logical_not_());
  at::cpu::threshold_backward_out(out, grad, self, is_relu ? 0 : limit);
});

KERNEL(LeakyRelu, [](In self, const Scalar& slope, Out out) {
  compute_then_cast(self.scalar_type(), out, [&](Out result) {
    at::cpu::leaky_relu_out(result, self, as_attribute(slope));
  });
});
KERNEL(LeakyReluBackward,
       [](In grad, In self, const Scalar& slope, bool /*self_is_result*/, Out out) {
         with_promoted_operands(grad, self, out, [&](Out result, In dy, In x) {
           at::cpu::leaky_relu_backward_out(result, dy, x, as_attribute(slope), false);
         });
       });

// If alpha or the input's scale is not finite, the entry replaces the exponential by 0.
KERNEL(Elu,
       [](In self, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale, Out out) {
         const double depth = as_attribute(alpha);
         if (!std::isfinite(depth) || !std::isfinite(as_attribute(input_scale)))
           return store(out, at::threshold(self.to(at::kFloat), 0, -depth) * as_attribute(scale));
         compute_then_cast(self.scalar_type(), out, [&](Out result) {
           at::cpu::elu_out(result, self, depth, as_attribute(scale), as_attribute(input_scale));
         });
       });
KERNEL(EluBackward, [](In grad, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale,
                       bool is_result, In self_or_result, Out out) {
  compute_then_cast(grad.scalar_type(), out, [&](Out result) {
    at::cpu::elu_backward_out(result, grad, alpha, scale, input_scale, is_result, self_or_result);
  });
});

// The 950 adds 1 before it takes the logarithm, so it loses small results.
KERNEL(Softplus, [](In self, const Scalar& beta, const Scalar& threshold, Out out) {
  compute_then_cast(self.scalar_type(), out, [&](Out result) {
    if (!is_950()) return void(at::cpu::softplus_out(result, self, beta, threshold));
    const Tensor x = widened(self);
    const Tensor scaled = x * beta;
    store(result, at::where(scaled <= threshold, (scaled.exp() + 1).log_() / beta, x));
  });
});

// There is no kernel for float64 or for mixed dtypes. Those are computed in float32.
KERNEL(SoftplusBackward,
       [](In grad, In self, const Scalar& beta, const Scalar& threshold, Out out) {
         const bool has_kernel = grad.dtype() == self.dtype() && self.scalar_type() != at::kDouble;
         const ScalarType dtype = has_kernel ? self.scalar_type() : at::kFloat;
         compute_then_cast(dtype, out, [&](Out result) {
           at::cpu::softplus_backward_out(result, converted(grad, dtype), converted(self, dtype),
                                          beta, threshold);
         });
       });

KERNEL(Hardtanh, [](In self, const Scalar& low, const Scalar& high, Out out) {
  at::cpu::clamp_out(out, self, as_element_of(self, low), as_element_of(self, high));
});
KERNEL(HardtanhBackward, [](In grad, In self, const Scalar& low, const Scalar& high, Out out) {
  if (out.sizes() != self.sizes())
    return store(out, at::hardtanh_backward(grad, self, low, high).reshape(out.sizes()));
  at::cpu::hardtanh_backward_out(out, grad, self, low, high);
});

KERNEL(Softmax, [](In self, int64_t dim, Out out) {
  with_contiguous_output(out, self, [&](Out dense) {
    if (dim == -1 || dim == self.dim() - 1) {  // This kernel of ATen's already rounds once.
      at::cpu::_softmax_out(dense, self, dim, false);
    } else {
      softmax_in_float32(at::cpu::_softmax_out, self, dim, dense);
    }
  });
});
// Unlike Softmax, this entry casts to the output's dtype before it computes.
KERNEL(LogSoftmax, [](In self, int64_t dim, Out out) {
  const Tensor x = converted(self, out.scalar_type());
  with_contiguous_output(
      out, x, [&](Out dense) { softmax_in_float32(at::cpu::_log_softmax_out, x, dim, dense); });
});
KERNEL(SoftmaxBackward, [](In grad, In y, int64_t dim, Out out) {
  with_contiguous_output(out, grad, [&](Out dense) {
    at::cpu::_softmax_backward_data_out(dense, grad, y, dim, grad.scalar_type());
  });
});
KERNEL(LogSoftmaxBackward, [](In grad, In y, int64_t dim, Out out) {
  with_contiguous_output(out, grad, [&](Out dense) {
    if (grad.scalar_type() != at::kFloat || y.scalar_type() != at::kFloat) {
      at::cpu::_log_softmax_backward_data_out(dense, grad, y, dim, grad.scalar_type());
      return;
    }
    // CANN sums a row as a tree. ATen's kernel sums it in order, and loses three digits of float32
    // over a vocabulary.
    Tensor probabilities = temporary(y.sizes(), at::kFloat);
    at::cpu::addcmul_out(dense, grad, at::cpu::exp_out(probabilities, y), grad.sum(dim, true), -1);
  });
});

// The older entries have only the tanh approximation.
KERNEL(Gelu, [](In self, Out out) { store(out, at::gelu(self, "tanh")); });
KERNEL(GeluBackward, [](In grad, In self, Out out) { gelu_gradient(grad, self, "tanh", out); });

IN_PLACE(Relu);

KERNEL(Celu, [](In self, const Scalar& alpha, Out out) { store(out, at::celu(self, alpha)); });
KERNEL(Mish, [](In self, Out out) { at::cpu::mish_out(out, self); });
KERNEL(MishBackward, [](In grad, In self, Out out) {
  with_promoted_operands(grad, self, out, [](Out result, In dy, In x) {
    store(result, at::mish_backward(dy.expand_as(result), x.expand_as(result)));
  });
});

// Both entries raise a negative limit to 0. The 950 compares 16-bit values with the unrounded
// limit, except in the gradient of float16.
KERNEL(Hardshrink, [](In self, const Scalar& limit, Out out) {
  const Tensor x = is_950() ? widened(self) : self;
  compute_then_cast(x.scalar_type(), out, [&](Out result) {
    at::cpu::hardshrink_out(result, x, std::max(as_attribute(limit), 0.0));
  });
});
KERNEL(HardshrinkBackward, [](In grad, In self, const Scalar& limit, Out out) {
  const bool widens = is_950() && self.scalar_type() == at::kBFloat16;
  with_promoted_operands(grad, widens ? widened(self) : self, out, [&](Out result, In dy, In x) {
    at::cpu::hardshrink_backward_out(result, dy, x, std::max(as_attribute(limit), 0.0));
  });
});

// The 950 turns NaN into 0.
KERNEL(Softshrink, [](In self, const Scalar& limit, Out out) {
  compute_then_cast(self.scalar_type(), out, [&](Out result) {
    at::cpu::softshrink_out(result, is_950() ? self.masked_fill(self.isnan(), 0) : self, limit);
  });
});
KERNEL(SoftshrinkBackward, [](In grad, In self, const Scalar& limit, Out out) {
  with_promoted_operands(grad, self, out, [&](Out result, In dy, In x) {
    at::cpu::softshrink_backward_out(result, dy, x, limit);
  });
});

KERNEL(Hardsigmoid, [](In self, Out out) { store(out, at::hardsigmoid(self.to(at::kFloat))); });
KERNEL(HardsigmoidBackward, [](In grad, In self, Out out) {
  with_promoted_operands(grad, self, out, [](Out result, In dy, In x) {
    at::cpu::hardsigmoid_backward_out(result, dy, x);
  });
});
KERNEL(Hardswish, [](In self, Out out) {
  compute_then_cast(self.scalar_type(), out,
                    [&](Out result) { at::cpu::hardswish_out(result, self); });
});
KERNEL(HardswishBackwardV2, [](In grad, In self, Out out) {
  const Tensor x = widened(self);
  hardswish_gradient(grad, x, x > -3, x < 3, out);
});
// This older entry includes -3 and 3 in the quadratic part.
KERNEL(HardswishBackward, [](In grad, In self, Out out) {
  const Tensor x = widened(self);
  hardswish_gradient(grad, x, x >= -3, x <= 3, out);
});

KERNEL(FastGelu, [](In self, Out out) {
  store(out, (widened(self) * kFastGeluSlope).sigmoid_().mul_(self));
});
KERNEL(FastGeluBackward, [](In grad, In self, Out out) {
  store(out, at::silu_backward(widened(grad), widened(self) * kFastGeluSlope));
});

// Before CANN 9.0 and on the 310P, the sigmoid is a kernel of its own, which rounds its result.
KERNEL(Glu, [](In self, int64_t dim, Out out) {
  if (self.numel() == 0) return;
  const bool is_fused =
      operator_settings().cann_release >= 9.0 && operator_settings().chip.family != Family::k310P;
  const auto halves = self.chunk(2, dim);
  store(out, is_fused ? at::glu(self, dim) : halves[0] * halves[1].sigmoid());
});

// This entry is composed of other kernels. It widens float16, but rounds each step in bfloat16.
KERNEL(GluBackward, [](In grad, In self, int64_t dim, Out out) {
  if (self.numel() == 0) return;
  const auto halves = (self.scalar_type() == at::kHalf ? widened(self) : self).chunk(2, dim);
  const Tensor gate = halves[1].sigmoid();
  const Tensor for_linear = gate * grad;
  store(out, at::cat({for_linear, (halves[0] - halves[0] * gate) * for_linear}, dim));
});

KERNEL(Prelu, [](In self, In weight, Out out) {
  const ScalarType dtype = c10::promoteTypes(self.scalar_type(), weight.scalar_type());
  store(out, at::prelu(converted(self, dtype), converted(weight, dtype).reshape({-1})));
});
KERNEL(PreluBackward, [](In grad, In self, In weight, Out grad_input, Out grad_weight) {
  at::DimVector sizes(self.dim(), 1);
  if (self.dim() > 1) sizes[1] = weight.numel();
  const auto [for_input, for_weight] =
      at::_prelu_kernel_backward(grad.expand_as(self), self, weight.reshape(sizes));
  store(grad_input, for_input);
  store(grad_weight, widened(for_weight).sum_to_size(sizes).view(grad_weight.sizes()));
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
