// Quantization by token, channel or tensor, with scales that are given or found, and its inverse.
#include "abi/aclnn/quant.h"

#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

// These entries take eight int4 as an int32.
struct Quantized {
  Quantized(Arguments& a, In x, ScalarType label)
      : held(a.quantized_result(x.sym_sizes(), label == at::kInt ? kInt4 : label)),
        passed(label == kInt4 ? held : labelled(held, label)),
        dtype(acl_dtype(passed.scalar_type())) {}

  Tensor held, passed;
  aclDataType dtype;
};

template <bool kSymmetric>
Results dynamic_quant(Arguments& a) {
  a.check_rank("input", 2, 8);
  In x = a.tensor("input");
  const int64_t mode = a.choice("quant_mode", {"pertoken", "perchannel", "pertensor"});
  const Quantized y(a, x, a.dtype("dst_type", at::kChar));
  const Tensor scale = a.result(mode == 2 ? Shape{1} : without_dim(x, -1 - mode), at::kFloat);
  const Tensor offset = kSymmetric ? Tensor() : a.result_like(scale);
  const auto run = [&](auto& entry, const auto&... options) {
    a.launch(entry, x, a.tensor("smooth_scales"), a.tensor("group_index"), y.dtype, options...,
             y.passed, scale, offset);
  };
  if (const auto most = static_cast<float>(a.real("dst_type_max")); most != 0) {
    run(aclnn::DynamicQuantV4, kSymmetric, a.text("quant_mode"), most);
  } else if (mode != 0) {
    run(aclnn::DynamicQuantV3, kSymmetric, a.text("quant_mode"));
  } else {
    run(aclnn::DynamicQuantV2);
  }
  if (kSymmetric) return {y.held, scale};
  return {y.held, scale, offset};
}

Results quantize(Arguments& a) {
  In x = a.tensor("self");
  const int64_t axis = std::clamp<int64_t>(a.integer("axis"), INT32_MIN, INT32_MAX);
  const ScalarType label = a.dtype("dtype", at::kChar);
  if (a.flag("div_mode")) {
    a.check(elements_in_holder(label) == 1, "results of 4 bits need div_mode=False");
    const Tensor y = a.quantized_result(x.sym_sizes(), label);
    a.launch(aclnn::Quantize, x, a.tensor("scales"), a.tensor("zero_points"), label,
             static_cast<int32_t>(axis), labelled(y, label));
    return {y};
  }
  // Here the vendor takes every axis above -2 for the last one.
  const Quantized y(a, x, label);
  a.launch(aclnn::AscendQuantV3, x, a.tensor("scales"), a.tensor("zero_points"), false,
           std::string_view("round"), y.dtype, static_cast<int32_t>(std::min<int64_t>(axis, -1)),
           y.passed);
  return {y.held};
}

Results anti_quant(Arguments& a) {
  In x = a.tensor("x");
  const bool packed = x.scalar_type() == at::kInt;
  const ScalarType label = x.scalar_type() == at::kByte ? kHiFloat8 : x.scalar_type();
  const ScalarType source = packed ? kInt4 : label;
  a.check(a.dtype("src_dtype", source) == source, "src_dtype is not what x holds: it is ",
          x.scalar_type(), ", where int32 holds int4 and uint8 holds hifloat8");
  a.check_rank("x", packed ? 1 : 0, 8);
  const ScalarType dtype = a.dtype("dst_dtype", at::kHalf);
  const Tensor y = a.result(packed ? with_size(x, -1, x.sym_size(-1) * 8) : shape_of(x), dtype);
  a.launch(aclnn::AscendAntiQuant, labelled(x, label), a.tensor("scale"), a.tensor("offset"),
           acl_dtype(dtype), false, y);
  return {y};
}

Results group_quant(Arguments& a) {
  const Quantized y(a, a.tensor("x"), a.dtype("dst_dtype", at::kChar));
  a.launch(aclnn::GroupQuant, a.tensor("x"), a.tensor("scale"), a.tensor("group_index"),
           a.tensor("offset"), y.dtype, y.passed);
  return {y.held};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None,
          int? dst_type=None, str quant_mode="pertoken", float dst_type_max=0.0) -> (Tensor,
          Tensor))",
                  dynamic_quant<true>);
  define_operator(library, R"(
      npu_dynamic_quant_asymmetric(Tensor input, *, Tensor? smooth_scales=None,
          Tensor? group_index=None, int? dst_type=None, str quant_mode="pertoken",
          float dst_type_max=0.0) -> (Tensor, Tensor, Tensor))",
                  dynamic_quant<false>);
  define_operator(library, R"(
      npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1,
          bool div_mode=True) -> Tensor)",
                  quantize);
  define_operator(library, R"(
      npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None,
          int? src_dtype=None) -> Tensor)",
                  anti_quant);
  define_operator(library, R"(
      npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None,
          ScalarType? dst_dtype=None) -> Tensor)",
                  group_quant);
}

}  // namespace npu
