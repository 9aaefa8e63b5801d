// Per-token, per-channel and per-tensor quantization with static or dynamic scales, and
// dequantization.
#include "abi/aclnn/quant.h"

#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/quant/dynamic_quant_schemas.h"

namespace npu {
namespace {

// A quantized output: the tensor to return, and the view of it to pass to CANN. These entries take
// int4 as int32 with eight elements in each.
struct QuantizedOutput {
  QuantizedOutput(OperatorCall a, In x, ScalarType logical_dtype)
      : returned(
            a.quantized_result(x.sym_sizes(), logical_dtype == at::kInt ? kInt4 : logical_dtype)),
        passed(logical_dtype == kInt4 ? returned : reinterpreted(returned, logical_dtype)),
        dtype(acl_dtype(passed.scalar_type())) {}

  Tensor returned, passed;
  aclDataType dtype;
};

constexpr Schema kDynamicQuantAsymmetric(R"(
    npu_dynamic_quant_asymmetric(Tensor input, *, Tensor? smooth_scales=None,
        Tensor? group_index=None, int? dst_type=None, str quant_mode="pertoken",
        float dst_type_max=0.0) -> (Tensor, Tensor, Tensor))");

template <bool kSymmetric>
Results dynamic_quant(Arguments<kDynamicQuant, kDynamicQuantAsymmetric> a) {
  a.check_rank("input", 2, 8);
  In x = a.tensor("input");
  const int64_t mode = a.choice("quant_mode", {"pertoken", "perchannel", "pertensor"});
  const QuantizedOutput y(a, x, a.dtype("dst_type", at::kChar));
  const Tensor scale = a.result(mode == 2 ? Shape{1} : without_dim(x, -1 - mode), at::kFloat);
  const Tensor offset = kSymmetric ? Tensor() : a.result_like(scale);
  const auto run = [&](auto& entry, const auto&... options) {
    a.launch(entry, x, a.tensor("smooth_scales"), a.tensor("group_index"), y.dtype, options...,
             y.passed, scale, offset);
  };
  if (const auto type_max = static_cast<float>(a.real("dst_type_max")); type_max != 0) {
    run(aclnn::DynamicQuantV4, kSymmetric, a.text("quant_mode"), type_max);
  } else if (mode != 0) {
    run(aclnn::DynamicQuantV3, kSymmetric, a.text("quant_mode"));
  } else {
    run(aclnn::DynamicQuantV2);
  }
  // CANN writes no scales for an empty input.
  if (!a.is_meta() && x.numel() == 0) {
    scale.zero_();
    if (!kSymmetric) offset.zero_();
  }
  if (kSymmetric) return {y.returned, scale};
  return {y.returned, scale, offset};
}

constexpr Schema kQuantize(R"(
    npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1,
        bool div_mode=True) -> Tensor)");

Results quantize(Arguments<kQuantize> a) {
  In x = a.tensor("self");
  const int64_t axis = std::clamp<int64_t>(a.integer("axis"), INT32_MIN, INT32_MAX);
  const ScalarType logical_dtype = a.dtype("dtype", at::kChar);
  if (a.flag("div_mode")) {
    a.check(packing_factor(logical_dtype) == 1, "results of 4 bits need div_mode=False");
    const Tensor y = a.quantized_result(x.sym_sizes(), logical_dtype);
    a.launch(aclnn::Quantize, x, a.tensor("scales"), a.tensor("zero_points"), logical_dtype,
             static_cast<int32_t>(axis), reinterpreted(y, logical_dtype));
    return {y};
  }
  // In this mode the vendor treats every axis above -2 as the last one.
  const QuantizedOutput y(a, x, logical_dtype);
  a.launch(aclnn::AscendQuantV3, x, a.tensor("scales"), a.tensor("zero_points"), false,
           std::string_view("round"), y.dtype, static_cast<int32_t>(std::min<int64_t>(axis, -1)),
           y.passed);
  return {y.returned};
}

constexpr Schema kAntiQuant(R"(
    npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None,
        int? src_dtype=None) -> Tensor)");

Results anti_quant(Arguments<kAntiQuant> a) {
  In x = a.tensor("x");
  const bool packed = x.scalar_type() == at::kInt;
  const ScalarType logical_dtype = x.scalar_type() == at::kByte ? kHiFloat8 : x.scalar_type();
  const ScalarType source = packed ? kInt4 : logical_dtype;
  a.check(a.dtype("src_dtype", source) == source, "src_dtype is not what x holds: it is ",
          x.scalar_type(), ", where int32 holds int4 and uint8 holds hifloat8");
  a.check_rank("x", packed ? 1 : 0, 8);
  const ScalarType dtype = a.dtype("dst_dtype", at::kHalf);
  const Tensor y = a.result(packed ? with_size(x, -1, x.sym_size(-1) * 8) : shape_of(x), dtype);
  a.launch(aclnn::AscendAntiQuant, reinterpreted(x, logical_dtype), a.tensor("scale"),
           a.tensor("offset"), acl_dtype(dtype), false, y);
  return {y};
}

constexpr Schema kGroupQuant(R"(
    npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None,
        ScalarType? dst_dtype=None) -> Tensor)");

Results group_quant(Arguments<kGroupQuant> a) {
  const QuantizedOutput y(a, a.tensor("x"), a.dtype("dst_dtype", at::kChar));
  a.launch(aclnn::GroupQuant, a.tensor("x"), a.tensor("scale"), a.tensor("group_index"),
           a.tensor("offset"), y.dtype, y.passed);
  return {y.returned};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kDynamicQuant, dynamic_quant<true>>(library);
  define_operator<kDynamicQuantAsymmetric, dynamic_quant<false>>(library);
  define_operator<kQuantize, quantize>(library);
  define_operator<kAntiQuant, anti_quant>(library);
  define_operator<kGroupQuant, group_quant>(library);
}

}  // namespace npu
