// RMS and group normalization, alone and fused with what comes before and after them.
#include "abi/aclnn/norm.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kRmsNorm(R"(
    npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor))");

constexpr Schema kGemmaRmsNorm(R"(
    npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor))");

constexpr Schema kAddRmsNorm(R"(
    npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
        -> (Tensor, Tensor, Tensor))");

using RmsNormArguments = Arguments<kRmsNorm, kGemmaRmsNorm, kAddRmsNorm>;

// Allocates the output for the inverse root mean square of each row.
Tensor allocate_rstd(RmsNormArguments a, In x) {
  In gamma = a.tensor("gamma");
  const int64_t outer = x.dim() - gamma.dim();
  TORCH_CHECK(gamma.dim() > 0 && outer >= 0 && x.sym_sizes().slice(outer) == gamma.sym_sizes(),
              a.operator_name(), ": gamma has the shape ", gamma.sym_sizes(),
              ", which is not the end of the input's, ", x.sym_sizes());
  Shape rows = shape_of(x);
  std::fill(rows.begin() + outer, rows.end(), 1);
  return a.result(rows, at::kFloat);
}

template <auto& kEntry>
Results rms_norm(Arguments<kRmsNorm, kGemmaRmsNorm> a) {
  In x = a.tensor("self");
  const Tensor rstd = allocate_rstd(a, x);
  const Tensor y = a.result_like(x);
  In gamma = a.tensor("gamma");
  if (&kEntry == &aclnn::GemmaRmsNorm && !a.is_meta() && (chip().is_950 || !chip().has_bfloat16)) {
    // Only the A2 and A3 have Gemma's variant, which adds 1 to gamma.
    a.launch<Launch::kOrdinary>(aclnn::RmsNorm, x, gamma.to(at::kFloat) + 1, a.real("epsilon"), y,
                                rstd);
  } else {
    a.launch<Launch::kOrdinary>(kEntry, x, gamma, a.real("epsilon"), y, rstd);
  }
  return {y, rstd};
}

constexpr Schema kRmsNormBackward(R"(
    npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor))");

Results rms_norm_backward(Arguments<kRmsNormBackward> a) {
  In x = a.tensor("self");
  In gamma = a.tensor("gamma");
  const Tensor grad_x = a.result_like(x);
  const Tensor grad_gamma = a.result_like(gamma, at::kFloat);
  a.accept({"dy", "rstd"});
  if (a.is_meta() || x.numel() == 0) return {grad_x, a.is_meta() ? grad_gamma : grad_gamma.zero_()};
  a.launch<Launch::kOrdinary>(aclnn::RmsNormGrad, a.tensor("dy"), x, a.tensor("rstd"), gamma,
                              grad_x, grad_gamma);
  return {grad_x, grad_gamma};
}

constexpr Derivative<kRmsNorm> kRmsNormDerivative{
    .wrt = {"self", "gamma"}, .saved = {"self", "gamma", 1}, .compute = [](Backward<kRmsNorm> b) {
      return b.call<kRmsNormBackward>({{"dy", b.grads[0]}, {"rstd", b.outputs[1]}});
    }};

Results add_rms_norm(Arguments<kAddRmsNorm> a) {
  In x = a.tensor("x1");
  const Tensor rstd = allocate_rstd(a, x);
  const Tensor y = a.result_like(x);
  const Tensor sum = a.result_like(x);
  a.launch(aclnn::AddRmsNorm, x, a.tensor("x2"), a.tensor("gamma"), a.real("epsilon"), y, rstd,
           sum);
  return {y, rstd, sum};
}

constexpr Schema kAddRmsNormQuant(R"(
    npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? zero_points1,
        Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, int axis=-1,
        float epsilon=1e-06, bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor))");

Results add_rms_norm_quant(Arguments<kAddRmsNormQuant> a) {
  In x = a.tensor("x1");
  const ScalarType logical_dtype = a.dtype("dst_type", at::kChar);
  const Tensor first = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor second = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor sum = a.result_like(x);
  const auto run = [&](auto& entry, const auto&... beta) {
    a.launch(entry, x, a.tensor("x2"), a.tensor("gamma"), a.tensor("scales1"), a.tensor("scales2"),
             a.tensor("zero_points1"), a.tensor("zero_points2"), beta..., a.integer("axis"),
             a.real("epsilon"), a.flag("div_mode"), reinterpreted(first, logical_dtype),
             reinterpreted(second, logical_dtype), sum, (static_cast<void>(beta), std::nullopt)...);
  };
  a.given("beta") ? run(aclnn::AddRmsNormQuantV2, a.tensor("beta")) : run(aclnn::AddRmsNormQuant);
  if (!a.is_meta() && !a.given("scales2")) second.zero_();  // CANN does not write it
  return {first, second, sum};
}

// The next two entries take an int4 output as the int32 tensor that holds it.
Tensor as_quantized_output(In y, ScalarType logical_dtype) {
  return y.scalar_type() == at::kInt ? y : reinterpreted(y, logical_dtype);
}

constexpr Schema kAddRmsNormDynamicQuant(R"(
    npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *,
        Tensor? smooth_scale1=None, Tensor? smooth_scale2=None, Tensor? beta=None,
        float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

Results add_rms_norm_dynamic_quant(Arguments<kAddRmsNormDynamicQuant> a) {
  In x = a.tensor("x1");
  const ScalarType logical_dtype = a.dtype("y_dtype", at::kChar);
  const bool masked = a.given("output_mask");
  std::array wanted{true, a.given("smooth_scale1") && a.given("smooth_scale2")};
  if (const IValue& mask = a["output_mask"]; masked) {
    a.check(mask.toListRef().size() == 2, "output_mask needs two entries");
    wanted = {mask.toListRef()[0].toBool(), mask.toListRef()[1].toBool()};
  }
  a.check(masked || a.given("smooth_scale1") || !a.given("smooth_scale2"),
          "smooth_scale2 needs smooth_scale1, or an output_mask");
  a.check((wanted[0] || wanted[1]) && (wanted[0] || !a.given("smooth_scale1")) &&
              (wanted[1] || !a.given("smooth_scale2")),
          "output_mask must ask for a result, and for each that has a smooth_scale");
  std::array<Tensor, 2> y;
  std::array<Tensor, 2> scale;
  for (const size_t i : {0, 1}) {
    // As in the vendor's package, an output that is not requested has one element.
    y[i] = wanted[i] ? a.quantized_result(x.sym_sizes(), logical_dtype)
                     : a.result({}, storage_dtype_of(logical_dtype));
    scale[i] = a.result(wanted[i] ? without_dim(x, -1) : Shape(), at::kFloat);
  }
  // CANN checks the shape of a first int4 output even if it is not requested.
  const bool needs_stand_in = !wanted[0] && y[0].scalar_type() == at::kInt;
  const Tensor first = needs_stand_in ? a.result_like(y[1]) : y[0];
  const Tensor first_scale = needs_stand_in ? a.result_like(scale[1]) : scale[0];
  const Tensor sum = a.result_like(x);
  a.launch(aclnn::AddRmsNormDynamicQuantV2, x, a.tensor("x2"), a.tensor("gamma"),
           a.tensor("smooth_scale1"), a.tensor("smooth_scale2"), a.tensor("beta"),
           a.real("epsilon"),
           masked ? c10::OptionalArrayRef<bool>(c10::ArrayRef<bool>(wanted)) : std::nullopt,
           as_quantized_output(first, logical_dtype), as_quantized_output(y[1], logical_dtype), sum,
           first_scale, scale[1]);
  for (const size_t i : {0, 1}) {
    if (wanted[i] || a.is_meta()) continue;
    y[i].zero_();
    scale[i].zero_();
  }
  return {y[0], y[1], sum, scale[0], scale[1]};
}

constexpr Schema kRmsNormQuant(R"(
    npu_rms_norm_quant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset,
        float epsilon=1e-06, *, int? dst_dtype=None) -> Tensor)");

Results rms_norm_quant(Arguments<kRmsNormQuant> a) {
  const ScalarType logical_dtype = a.dtype("dst_dtype", at::kChar);
  const Tensor y = a.quantized_result(a.tensor("x").sym_sizes(), logical_dtype);
  a.launch(aclnn::RmsNormQuant, a.tensor("x"), a.tensor("gamma"), a.tensor("beta"),
           a.tensor("scale"), a.tensor("offset"), a.real("epsilon"),
           as_quantized_output(y, logical_dtype));
  return {y};
}

constexpr Schema kGroupNormSilu(R"(
    npu_group_norm_silu(Tensor input, Tensor? weight, Tensor? bias, int group, float eps=0.00001)
        -> (Tensor, Tensor, Tensor))");

constexpr Schema kGroupNormSwish(R"(
    npu_group_norm_swish(Tensor input, int num_groups, Tensor weight, Tensor bias, float? eps=1e-5,
        float? swish_scale=1.0) -> (Tensor, Tensor, Tensor))");

Results group_norm(Arguments<kGroupNormSilu, kGroupNormSwish> a) {
  a.check_rank("input", 2, 8);
  In x = a.tensor("input");
  const int64_t groups = a.integer("group|num_groups");
  a.check(groups > 0, "there must be at least one group");
  const Tensor y = a.result_like(x);
  const Tensor mean = a.result({x.sym_size(0), groups}, x.scalar_type());
  const Tensor rstd = a.result_like(mean);
  if (a.has("swish_scale")) {
    a.launch<Launch::kOrdinary>(aclnn::GroupNormSwish, x, a.tensor("weight"), a.tensor("bias"),
                                groups, std::string_view("NCHW"), a.real("eps", 1e-5), true,
                                a.real("swish_scale", 1), y, mean, rstd);
  } else {
    a.launch<Launch::kOrdinary>(aclnn::GroupNormSilu, x, a.tensor("weight"), a.tensor("bias"),
                                groups, a.real("eps"), y, mean, rstd);
  }
  return {y, mean, rstd};
}

constexpr Schema kGroupNormSwishGrad(R"(
    npu_group_norm_swish_grad(Tensor grad, Tensor input, int num_groups, Tensor weight, Tensor bias,
        Tensor mean, Tensor rstd, bool[3] grad_input_mask, float? swish_scale=1.0)
        -> (Tensor, Tensor, Tensor))");

Results group_norm_swish_grad(Arguments<kGroupNormSwishGrad> a) {
  const Tensor grad_x = a.result_like(a.tensor("input"));
  const Tensor grad_weight = a.result_like(a.tensor("weight"));
  const Tensor grad_bias = a.result_like(a.tensor("bias"));
  a.accept({"grad_input_mask"});  // the schema returns all three
  a.launch<Launch::kOrdinary>(aclnn::GroupNormSwishGrad, a.tensor("grad"), a.tensor("mean"),
                              a.tensor("rstd"), a.tensor("input"), a.tensor("weight"),
                              a.tensor("bias"), a.integer("num_groups"), std::string_view("NCHW"),
                              a.real("swish_scale", 1), true, true, grad_x, grad_weight, grad_bias);
  return {grad_x, grad_weight, grad_bias};
}

constexpr Derivative<kGroupNormSwish> kGroupNormSwishDerivative{
    .wrt = {"input", "weight", "bias"},
    .saved = {"input", "weight", "bias", 1, 2},
    .compute = [](Backward<kGroupNormSwish> b) {
      return b.call<kGroupNormSwishGrad>(
          {{"grad", b.grads[0]},
           {"mean", b.outputs[1]},
           {"rstd", b.outputs[2]},
           {"grad_input_mask", c10::List<bool>({true, true, true})}});
    }};

}  // namespace

NPU_OPERATORS {
  define_operator<kRmsNorm, rms_norm<aclnn::RmsNorm>>(library, kRmsNormDerivative);
  define_operator<kRmsNormBackward, rms_norm_backward>(library);
  define_operator<kGemmaRmsNorm, rms_norm<aclnn::GemmaRmsNorm>>(library);
  define_operator<kAddRmsNorm, add_rms_norm>(library);
  define_operator<kAddRmsNormQuant, add_rms_norm_quant>(library);
  define_operator<kAddRmsNormDynamicQuant, add_rms_norm_dynamic_quant>(library);
  define_operator<kRmsNormQuant, rms_norm_quant>(library);
  define_operator<kGroupNormSilu, group_norm>(library);
  define_operator<kGroupNormSwish, group_norm>(library, kGroupNormSwishDerivative);
  define_operator<kGroupNormSwishGrad, group_norm_swish_grad>(library);
}

}  // namespace npu
