// Activation functions, softmax, and their gradients.
#include "abi/aclnn/pointwise.h"

#include <ATen/ops/glu_backward_jvp_native.h>
#include <ATen/ops/mish_backward_native.h>
#include "csrc/dispatch/pointwise.h"
#include "csrc/launch/dimensions.h"

#define ACTIVATION(name, ...) define_structured<at::meta::structured_##name>(#name, __VA_ARGS__())

namespace npu {
namespace {

using ScalarRef = const Scalar&;

void gelu_kernel(In self, std::string_view approximate, Out out) {
  TORCH_CHECK(approximate == "none" || approximate == "tanh",
              "approximate argument must be either none or tanh.");
  launch(aclnn::GeluV2, self, approximate == "tanh" ? 1 : 0, out);
}

void relu(In self, Out out) {
  TORCH_CHECK(self.scalar_type() != at::kBool, "Boolean inputs not supported for relu");
  if (self.scalar_type() == at::kDouble)
    return void(at::clamp_min_out(const_cast<Tensor&>(out), self, 0));
  launch(aclnn::Relu, self, out);
}

// As in CUDA, the `buffer` output is empty and unused.
std::tuple<Tensor, Tensor> log_sigmoid(In self) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "\"log_sigmoid\" not implemented for ",
                              self.scalar_type());
  const Tensor out = empty_as(self);
  const Tensor buffer = empty_on(self, {0});
  if (try_launch(aclnn::LogSigmoidForward, self, out, buffer)) return {out, buffer};
  return {self.clamp_max(0) - self.abs().neg_().exp_().log1p_(), buffer};
}

Tensor log_sigmoid_backward(In grad, In self, In /*buffer*/) {
  return grad * self.neg().sigmoid_();
}

template <auto& kEntry>
void softmax(In self, int64_t dim, bool /*half_to_float*/, Out out) {
  launch(kEntry, as_dtype(self, out.scalar_type()), at::maybe_wrap_dim(dim, self.dim()), out);
}

// After a forward pass with half_to_float, the entry casts to the narrower dtype of the output.
template <auto& kEntry>
void softmax_backward(In grad, In output, int64_t dim, ScalarType /*input_dtype*/, Out out) {
  launch(kEntry, grad, output, at::maybe_wrap_dim(dim, grad.dim()), out);
}

// CANN passes an activation's constants as float32, and computes SoftplusBackward in float32.
template <auto& kEntry, auto kFunction>
struct FormulaForFloat64 {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    if (iterator.common_dtype() == at::kDouble) return Formula<kFunction>()(iterator, arguments...);
    Pointwise<kEntry>()(iterator, arguments...);
  }
};

Tensor composed_leaky_relu(In x, ScalarRef slope) { return at::where(x > 0, x, x * slope); }

Tensor composed_leaky_relu_backward(In grad, In x, ScalarRef slope, bool /*is_result*/) {
  return at::where(x > 0, grad, grad * slope);
}

Tensor composed_elu(In x, ScalarRef alpha, ScalarRef scale, ScalarRef input_scale) {
  return at::where(x < 0, (x * input_scale).expm1_().mul_(alpha), x).mul_(scale);
}

// CANN has another formula for constants that are not finite.
void elu(Iterator iterator, In self, ScalarRef alpha, ScalarRef scale, ScalarRef input_scale,
         Out out) {
  if (self.is_floating_point() && !std::isfinite(alpha.toDouble() * input_scale.toDouble()))
    return Formula<composed_elu>()(iterator, self, alpha, scale, input_scale, out);
  FormulaForFloat64<aclnn::Elu, composed_elu>()(iterator, self, alpha, scale, input_scale, out);
}

Tensor composed_softplus(In x, ScalarRef beta, ScalarRef threshold) {
  const Tensor scaled = x * beta;
  return at::where(scaled > threshold, x, scaled.exp().log1p_().div_(beta));
}

// The 950's kernel loses small results: below -17 it returns 0.
void softplus(Iterator iterator, In self, ScalarRef beta, ScalarRef threshold, Out out) {
  if (chip().is_950 && self.is_floating_point())
    return Formula<composed_softplus>()(iterator, self, beta, threshold, out);
  Pointwise<aclnn::Softplus>()(iterator, self, beta, threshold, out);
}

Tensor composed_softplus_backward(In grad, In x, ScalarRef beta, ScalarRef threshold) {
  const Tensor scaled = x * beta;
  return at::where(scaled > threshold, grad, scaled.sigmoid().mul_(grad));
}

// The kernel multiplies by a slope of 0, which would turn an infinite gradient into NaN.
void hardswish_backward(Iterator iterator, In grad, In self, Out out) {
  const Tensor is_flat = self <= -3;
  Pointwise<aclnn::HardswishBackwardV2>()(iterator, grad, self, out);
  out.masked_fill_(is_flat, 0);
}

void glu(In self, int64_t dim, Out out) { launch(aclnn::Glu, self, wrap(dim, self), out); }

Tensor glu_backward(In grad, In self, int64_t dim) {
  if (self.scalar_type() == at::kBFloat16) {  // CANN would round each step, and then subtract.
    return npu::glu_backward(grad.to(at::kFloat), self.to(at::kFloat), dim).to(at::kBFloat16);
  }
  Tensor out = empty_on(self, self.sizes());
  launch(aclnn::GluBackward, grad, self, wrap(dim, self), out);
  return out;
}

// ATen has shaped the weight to broadcast. CANN takes one slope, or one for each channel.
void check_slopes(In self, In weight) {
  TORCH_CHECK(self.dtype() == weight.dtype(), "prelu: Type promoting not supported. Got ",
              self.scalar_type(), " and ", weight.scalar_type());
  const bool by_channel =
      self.dim() > 1 && weight.dim() == self.dim() && weight.size(1) == weight.numel();
  if (weight.numel() > 1 && !by_channel) throw Refusal("aclnnPrelu takes a slope for each channel");
}

Tensor prelu(In self, In weight) {
  check_slopes(self, weight);
  Tensor out = empty_as(self);
  launch(aclnn::Prelu, self, flat(weight), out);
  return out;
}

std::tuple<Tensor, Tensor> prelu_backward(In grad, In self, In weight) {
  check_slopes(self, weight);
  const Tensor grad_input = empty_as(self);
  const Tensor grad_weight = empty_on(weight, weight.sizes());
  if (self.numel() == 0) return {grad_input, grad_weight.zero_()};
  launch(aclnn::PreluBackward, grad, self, flat(weight), grad_input, flat(grad_weight));
  return {grad_input, grad_weight};
}

// The mask is true for the elements to exclude. Type 1 is a key padding mask of shape [batch,
// keys].
Tensor masked_softmax(In self, In mask, std::optional<int64_t> dim, std::optional<int64_t> type) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "Mask should be a boolean tensor");
  const bool is_key_padding = type == 1 && mask.dim() == 2 && self.dim() == 4;
  return self.masked_fill(is_key_padding ? mask.unsqueeze(1).unsqueeze(1) : mask, -INFINITY)
      .softmax(dim.value_or(-1));
}

Tensor masked_softmax_backward(In grad, In output, In mask, std::optional<int64_t> dim) {
  const Tensor kept = output.masked_fill(mask, 0);
  return kept * (grad - (grad * kept).sum(dim.value_or(-1), /*keepdim=*/true));
}

}  // namespace

ATEN_KERNELS {
  ACTIVATION(elu, Body<elu>);
  ACTIVATION(elu_backward, Pointwise<aclnn::EluBackward>);
  ACTIVATION(gelu, Body<gelu_kernel>);
  ACTIVATION(gelu_backward, Pointwise<aclnn::GeluBackwardV2>);
  ACTIVATION(leaky_relu, FormulaForFloat64<aclnn::LeakyRelu, composed_leaky_relu>);
  ACTIVATION(leaky_relu_backward,
             FormulaForFloat64<aclnn::LeakyReluBackward, composed_leaky_relu_backward>);
  ACTIVATION(sigmoid_backward, Pointwise<aclnn::SigmoidBackward>);
  ACTIVATION(silu, Pointwise<aclnn::Silu>);
  ACTIVATION(silu_backward, Pointwise<aclnn::SiluBackward>);
  ACTIVATION(softplus, Body<softplus>);
  ACTIVATION(softplus_backward,
             FormulaForFloat64<aclnn::SoftplusBackward, composed_softplus_backward>);
  ACTIVATION(tanh_backward, Pointwise<aclnn::TanhBackward>);
  ACTIVATION(_softmax, Body<softmax<aclnn::Softmax>>);
  ACTIVATION(_log_softmax, Body<softmax<aclnn::LogSoftmax>>);
  ACTIVATION(_softmax_backward_data, Body<softmax_backward<aclnn::SoftmaxBackward>>);
  ACTIVATION(_log_softmax_backward_data, Body<softmax_backward<aclnn::LogSoftmaxBackward>>);

  define("log_sigmoid_forward", log_sigmoid);
  define("log_sigmoid_backward", log_sigmoid_backward);
  define_structured<UnaryMeta<>>("relu", Body<relu>());

  ACTIVATION(glu, Body<glu>);
  ACTIVATION(hardsigmoid, FloatsOnly<Pointwise<aclnn::Hardsigmoid>>);
  ACTIVATION(hardsigmoid_backward, Pointwise<aclnn::HardsigmoidBackward>);
  ACTIVATION(mish, Pointwise<aclnn::Mish>);
  define_structured<UnaryMeta<>>("hardswish", Pointwise<aclnn::Hardswish>());
  define_structured<BinaryMeta<>>("hardswish_backward", Body<hardswish_backward>());
  define_structured<BinaryMeta<>>(
      "mish_backward", PointwiseOrFormula<aclnn::MishBackward, at::native::math_mish_backward>());
  define("glu_backward", glu_backward);
  define("_prelu_kernel", prelu);
  define("_prelu_kernel_backward", prelu_backward);
  define("_masked_softmax", masked_softmax);
  define("_masked_softmax_backward", masked_softmax_backward);
  library.impl("glu_backward_jvp", at::native::glu_backward_jvp);
  define(
      "glu_jvp", +[](In result, In self, In tangent, int64_t dim) {
        const auto tangents = tangent.chunk(2, dim);
        const Tensor gate = self.chunk(2, dim)[1].sigmoid();
        return tangents[0] * gate + result * (1 - gate) * tangents[1];
      });
}

}  // namespace npu
