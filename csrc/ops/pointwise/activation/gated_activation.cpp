// Gated activations, alone and fused with quantization, and the masked softmax.
#include "abi/aclnn/pointwise.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

Shape halved(OperatorCall a, In x, int64_t dim) {
  const SymInt size = x.sym_size(dim);
  a.check(size % 2 == 0, "dimension ", dim, " of ", x.sym_sizes(), " cannot be split in halves");
  return with_size(x, dim, size / 2);
}

constexpr Schema kSwigluQuant(R"(
    npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None,
        Tensor? group_index=None, bool activate_left=False, int quant_mode=0, int group_list_type=0,
        ScalarType? dst_type=None) -> (Tensor, Tensor))");

constexpr Schema kDequantSwigluQuant(R"(
    npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None,
        Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None,
        Tensor? group_index=None, bool activate_left=False, int quant_mode=0, int? dst_type=None,
        int? round_mode=None, int? activate_dim=None, int swiglu_mode=0, float clamp_limit=7.0,
        float glu_alpha=1.702, float glu_bias=1.0) -> (Tensor, Tensor))");

std::string_view quant_mode(Arguments<kSwigluQuant, kDequantSwigluQuant> a) {
  const int64_t mode = a.integer("quant_mode");
  a.check(mode == 0 || mode == 1, "quant_mode must be 0 (static) or 1 (dynamic), not ", mode);
  return mode == 0 ? "static" : "dynamic";
}

constexpr Schema kSwiglu("npu_swiglu(Tensor self, int dim=-1) -> Tensor");

Results swiglu(Arguments<kSwiglu> a) {
  In x = a.tensor("self");
  const Tensor y = a.result(halved(a, x, a.integer("dim")), x.scalar_type());
  a.launch(aclnn::SwiGlu, x, a.integer("dim"), y);
  return {y};
}

constexpr Schema kSwigluBackward(R"(
    npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor)");

Results swiglu_backward(Arguments<kSwigluBackward> a) {
  const Tensor grad = a.result_like(a.tensor("self"));
  a.launch(aclnn::SwiGluGrad, a.tensor("grad_output"), a.tensor("self"), a.integer("dim"), grad);
  return {grad};
}

constexpr Derivative<kSwiglu> kSwigluDerivative{
    .wrt = {"self"}, .saved = {"self"}, .compute = [](Backward<kSwiglu> b) {
      return b.call<kSwigluBackward>({{"grad_output", b.grads[0]}});
    }};

constexpr Schema kClippedSwiglu(R"(
    npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702,
        float limit=7.0, float bias=1.0, bool interleaved=True) -> Tensor)");

Results clipped_swiglu(Arguments<kClippedSwiglu> a) {
  In x = a.tensor("x");
  const Tensor y = a.result(halved(a, x, a.integer("dim")), x.scalar_type());
  a.launch(aclnn::ClippedSwiglu, x, a.tensor("group_index"), a.integer("dim"), a.real("alpha"),
           a.real("limit"), a.real("bias"), a.flag("interleaved"), y);
  return {y};
}

constexpr Schema kGeluMul("npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor");

Results gelu_mul(Arguments<kGeluMul> a) {
  In x = a.tensor("input");
  const Tensor y = a.result(halved(a, x, -1), x.scalar_type());
  a.launch(aclnn::GeluMul, x, a.text("approximate"), y);
  return {y};
}

// This operator returns int4 packed in pairs, in a tensor of int8.
Results swiglu_quant(Arguments<kSwigluQuant> a) {
  In x = a.tensor("x");
  const ScalarType logical_dtype = a.dtype("dst_type", at::kChar);
  Tensor y = a.result(halved(a, x, -1), at::kChar);
  if (logical_dtype == kInt4) y = a.result(halved(a, y, -1), at::kChar);
  const Tensor scale = a.result(without_dim(x, -1), at::kFloat);
  a.launch(aclnn::SwiGluQuantV2, x, a.tensor("smooth_scales"), a.tensor("offsets"),
           a.tensor("group_index"), a.flag("activate_left"), quant_mode(a),
           a.integer("group_list_type"), acl_dtype(logical_dtype), y, scale);
  return {y, scale};
}

// CANN would silently ignore each of these arguments.
void refuse_ignored(Arguments<kDequantSwigluQuant> a, bool splits_last_dim) {
  a.check(!a.tensor("x").is_floating_point() ||
              !(a.given("weight_scale") || a.given("activation_scale") || a.given("bias")),
          "weight_scale, activation_scale and bias are only for an x of int32");
  a.check(a.integer("quant_mode") == 0 || !a.given("quant_offset"),
          "quant_offset is only for static quantization");
  a.check(splits_last_dim || (a.integer("swiglu_mode") == 0 && a.integer("quant_mode") == 1),
          "an activate_dim other than the last needs swiglu_mode=0 and quant_mode=1");
  a.check((splits_last_dim && a.integer("round_mode") == 0) || a.is_meta() || chip().is_950,
          "only the Ascend 950 takes a round_mode, or an activate_dim other than the last");
}

// Before the 950, CANN reads swiglu_mode only if there are groups, so all rows then form one group.
Tensor group_index_for_mode(Arguments<kDequantSwigluQuant> a) {
  In given = a.tensor("group_index");
  if (given.defined() || a.integer("swiglu_mode") == 0 || a.is_meta() || chip().is_950)
    return given;
  In x = a.tensor("x");
  return x.new_full({1}, row_count(x).expect_int(), at::kLong);
}

Results dequant_swiglu_quant(Arguments<kDequantSwigluQuant> a) {
  constexpr std::array<std::string_view, 5> kRoundings{"rint", "round", "floor", "ceil", "trunc"};
  const int64_t rounding = a.integer("round_mode");
  a.check(rounding >= 0 && rounding < std::ssize(kRoundings), "round_mode must be 0 to 4, not ",
          rounding);
  In x = a.tensor("x");
  const int64_t dim = a.integer("activate_dim", -1);
  refuse_ignored(a, dim == -1 || dim == x.dim() - 1);
  const ScalarType logical_dtype = a.dtype("dst_type", at::kChar);
  const Tensor y = a.quantized_result(halved(a, x, dim), logical_dtype);
  const Tensor scale = a.result(without_dim(y, -1), at::kFloat);
  a.launch(aclnn::DequantSwigluQuantV2, x, a.tensor("weight_scale"), a.tensor("activation_scale"),
           a.tensor("bias"), a.tensor("quant_scale"), a.tensor("quant_offset"),
           group_index_for_mode(a), a.flag("activate_left"), quant_mode(a),
           acl_dtype(logical_dtype), kRoundings[rounding], dim, a.integer("swiglu_mode"),
           a.real("clamp_limit"), a.real("glu_alpha"), a.real("glu_bias"),
           reinterpreted(y, logical_dtype), scale);
  return {y, scale};
}

constexpr Schema kScaledMaskedSoftmax(R"(
    npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1, bool fixed_triu_mask=False)
        -> Tensor)");

Results scaled_masked_softmax(Arguments<kScaledMaskedSoftmax> a) {
  const Tensor y = a.result_like(a.tensor("x"));
  a.launch(aclnn::ScaledMaskedSoftmax, a.tensor("x"), a.tensor("mask"), a.real("scale"),
           a.flag("fixed_triu_mask"), y);
  return {y};
}

constexpr Schema kScaledMaskedSoftmaxBackward(R"(
    npu_scaled_masked_softmax_backward(Tensor y_grad, Tensor y, Tensor mask, Scalar scale,
        bool fixed_triu_mask) -> Tensor)");

Results scaled_masked_softmax_backward(Arguments<kScaledMaskedSoftmaxBackward> a) {
  const Tensor grad = a.result_like(a.tensor("y_grad"));
  a.launch(aclnn::ScaledMaskedSoftmaxBackward, a.tensor("y_grad"), a.tensor("y"), a.tensor("mask"),
           a.real("scale"), a.flag("fixed_triu_mask"), grad);
  return {grad};
}

constexpr Derivative<kScaledMaskedSoftmax> kSoftmaxDerivative{
    .wrt = {"x"}, .saved = {"mask", 0}, .compute = [](Backward<kScaledMaskedSoftmax> b) {
      return b.call<kScaledMaskedSoftmaxBackward>({{"y_grad", b.grads[0]}, {"y", b.outputs[0]}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kSwiglu, swiglu>(library, kSwigluDerivative);
  define_operator<kSwigluBackward, swiglu_backward>(library);
  define_operator<kClippedSwiglu, clipped_swiglu>(library);
  define_operator<kGeluMul, gelu_mul>(library);
  define_operator<kSwigluQuant, swiglu_quant>(library);
  define_operator<kDequantSwigluQuant, dequant_swiglu_quant>(library);
  define_operator<kScaledMaskedSoftmax, scaled_masked_softmax>(library, kSoftmaxDerivative);
  define_operator<kScaledMaskedSoftmaxBackward, scaled_masked_softmax_backward>(library);
}

}  // namespace npu
