// Grouped matmul, which runs one matmul for each MoE expert, alone and fused with what follows it.
#include "abi/aclnn/matmul.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/silu.h>

#include "csrc/core/system.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/fractal.h"
#include "csrc/ops/matmul/dense_matrices.h"
#include "csrc/ops/quant/dynamic_quant_schemas.h"

namespace npu {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kAlongM = 0;
constexpr int64_t kAlongK = 2;

// For a list that has no dtype argument.
Tensors reinterpreted_list(c10::OptionalArrayRef<Tensor> given) {
  Tensors list = given.value_or(TensorList()).vec();
  for (Tensor& item : list) item = reinterpreted(item);
  return list;
}

c10::OptionalArrayRef<Tensor> if_any(const Tensors& list) {
  return list.empty() ? std::nullopt : c10::OptionalArrayRef<Tensor>(list);
}

constexpr Schema kGroupedMatmul(R"(
    npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None,
        Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None,
        Tensor[]? per_token_scale=None, Tensor? group_list=None, Tensor[]? activation_input=None,
        Tensor[]? activation_quant_scale=None, Tensor[]? activation_quant_offset=None,
        int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0,
        int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None,
        int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None)
        -> Tensor[])");

constexpr Schema kGroupedMatmulList(R"(
    npu_grouped_matmul.List(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None,
        Tensor[]? scale=None, Tensor[]? offset=None, Tensor[]? antiquant_scale=None,
        Tensor[]? antiquant_offset=None, Tensor[]? per_token_scale=None, int[]? group_list=None,
        Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None,
        Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None,
        int? group_list_type=0, int? act_type=0, ScalarType? output_dtype=None) -> Tensor[])");

constexpr Schema kGroupedMatmulFinalizeRouting(R"(
    npu_grouped_matmul_finalize_routing(Tensor x, Tensor w, Tensor group_list, *,
        Tensor? scale=None, Tensor? bias=None, Tensor? offset=None, Tensor? pertoken_scale=None,
        Tensor? shared_input=None, Tensor? logit=None, Tensor? row_index=None,
        ScalarType? dtype=None, float? shared_input_weight=1.0, int? shared_input_offset=0,
        int? output_bs=0, int? group_list_type=1, int[]? tuning_config=None, int? x_dtype=None,
        int? w_dtype=None, int? scale_dtype=None, int? pertoken_scale_dtype=None) -> Tensor)");

constexpr Schema kGroupedMatmulSwigluQuantV2(R"(
    npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale,
        Tensor x_scale, Tensor group_list, *, Tensor? smooth_scale=None,
        Tensor[]? weight_assist_matrix=None, Tensor? bias=None, int? dequant_mode=0,
        int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0,
        int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None,
        int? weight_scale_dtype=None, int? x_scale_dtype=None) -> (Tensor, Tensor))");

using GroupedArguments = Arguments<kGroupedMatmul, kGroupedMatmulList,
                                   kGroupedMatmulFinalizeRouting, kGroupedMatmulSwigluQuantV2>;

// An int32 weight packs eight int4. A float32 weight packs eight float4, unless x is float32 too.
SymInt columns_of(GroupedArguments a, In weight, In x) {
  ScalarType logical_dtype = a.dtype("weight_dtype|w_dtype", logical_dtype_of(weight));
  if (logical_dtype == at::kInt || (logical_dtype == at::kFloat && x.scalar_type() != at::kFloat))
    logical_dtype = kInt4;
  return unpacked_size(weight, -1, logical_dtype);
}

// Wider elements hold packed values, whose FRACTAL_NZ layout on the card differs from fractal.h's.
bool is_fractal_weight(In weight) { return weight.itemsize() <= 2 && is_whole_fractal(weight); }

// `ends` holds the cumulative row counts of the groups of x, if the host knows the groups.
Tensors allocate_grouped_outputs(Arguments<kGroupedMatmul, kGroupedMatmulList> a,
                                 int64_t group_type, IntArrayRef ends) {
  const TensorList x = a.tensors("x").value_or(TensorList());
  const TensorList weights = a.tensors("weight").value_or(TensorList());
  a.check(!x.empty() && !weights.empty(), "x and weight each need a tensor");
  const auto is_matrix = [](In tensor) { return tensor.dim() >= 2; };
  a.check(std::ranges::all_of(x, is_matrix) && std::ranges::all_of(weights, is_matrix),
          "the tensors of x and weight need at least 2 dimensions");
  const int64_t split = a.integer("split_item");
  a.check(split >= 0 && split <= 3, "split_item is ", split, ", but must be 0, 1, 2 or 3");
  const ScalarType dtype = storage_dtype_of(a.dtype("output_dtype", x[0].scalar_type()));
  if (split >= 2) {
    Shape shape{SymInt(0), columns_of(a, weights[0], x[0])};
    for (In part : x) shape[0] += part.sym_size(0);
    if (group_type == kAlongK) {
      a.check(a.given("group_list"), "group_type 2 needs a group_list for a single result");
      a.check_rank("group_list", 1, 1);
      shape.insert(shape.begin(), a.tensor("group_list").sym_size(0));
    }
    return {a.result(shape, dtype)};
  }
  a.check(group_type == kAlongK || weights.size() == (ends.empty() ? x.size() : ends.size()),
          "split_item ", split,
          " gives a result for each weight, so x, or a group_list of Python "
          "integers, must be as long as weight");
  Tensors results;
  for (size_t i = 0; i < weights.size(); ++i) {
    In left = x[std::min(i, x.size() - 1)];
    Shape shape = with_size(left, -1, columns_of(a, weights[i], left));
    if (!ends.empty()) shape[0] = ends[i] - (i > 0 ? ends[i - 1] : 0);
    results.push_back(a.result(shape, dtype));
  }
  return results;
}

// CANN needs x transposed if and only if the groups are along K. In that case it also needs the
// weights untransposed.
void prepare_layout(Tensors& x, Tensors& weights, int64_t group_type) {
  for (Tensor& part : x) {
    if (part.scalar_type() == at::kInt || packing_factor(part.scalar_type()) > 1) continue;
    part = group_type == kAlongK ? column_major(part) : row_major(part);
  }
  if (group_type != kAlongK) return;
  for (Tensor& weight : weights) weight = row_major(weight);
}

// If x has no elements, CANN returns without writing the outputs. That is how a weight's gradient
// is computed on a rank that has received no tokens.
bool zero_if_no_terms(Arguments<kGroupedMatmul, kGroupedMatmulList> a, TensorList x, TensorList y) {
  const auto is_empty = [](In tensor) { return tensor.numel() == 0; };
  if (!std::ranges::all_of(x, is_empty)) return false;
  a.check(!a.given("bias") || std::ranges::all_of(y, is_empty), "a bias needs a K above 0");
  for (In result : y) result.zero_();
  return true;
}

Results grouped_matmul(Arguments<kGroupedMatmul> a) {
  a.check(
      a.given("group_type"),
      "Requires manual passing group_type: -1 for no groups, 0 for groups along M, or 2 along K");
  const int64_t group_type = a.integer("group_type");
  a.check(group_type == -1 || group_type == kAlongM || group_type == kAlongK,
          "group_type takes -1, 0 or 2, not ", group_type);
  const Tensors y = allocate_grouped_outputs(a, group_type, {});
  Tensors x = a.typed_tensors("x");
  Tensors weights = a.typed_tensors("weight");
  const Tensors scales = a.typed_tensors("scale");
  const Tensors x_scales = a.typed_tensors("per_token_scale");
  Tensors antiquant_scales = reinterpreted_list(a.tensors("antiquant_scale"));
  for (Tensor& scale : antiquant_scales) {
    if (scale.scalar_type() == at::kByte) scale = reinterpreted(scale, kE8M0);
  }
  a.accept({"bias", "offset", "antiquant_offset", "group_list", "group_list_type", "act_type",
            "tuning_config"});
  a.refuse_unread();
  if (a.is_meta() || zero_if_no_terms(a, x, y)) return {y};

  prepare_layout(x, weights, group_type);
  const auto run = [&](const auto& launcher, auto& entry, const auto&... tuning) {
    return launcher(entry, x, weights, a.tensors("bias"), if_any(scales), a.tensors("offset"),
                    if_any(antiquant_scales), a.tensors("antiquant_offset"), if_any(x_scales),
                    a.tensor("group_list"), std::nullopt, std::nullopt, std::nullopt,
                    a.integer("split_item"), group_type, a.integer("group_list_type"),
                    a.integer("act_type"), tuning..., y, std::nullopt, std::nullopt);
  };
  const auto try_to_launch = [](auto& entry, const auto&... all) {
    return try_launch<Launch::kExactly>(entry, all...);
  };
  const auto launch_or_throw = [](auto& entry, const auto&... all) {
    launch<Launch::kExactly>(entry, all...);
  };
  const at::OptionalIntArrayRef tuning = a.integers("tuning_config");
  const bool fractal = std::ranges::all_of(*a.tensors("weight"), is_fractal_weight);
  if (fractal && run(try_to_launch, aclnn::GroupedMatmulWeightNz, tuning, int64_t{0})) return {y};
  if (a.given("tuning_config")) {
    run(launch_or_throw, aclnn::GroupedMatmulV5, tuning);
  } else if (!run(try_to_launch, aclnn::GroupedMatmulV5, tuning)) {
    run(launch_or_throw, aclnn::GroupedMatmulV4);
  }
  return {y};
}

Results grouped_matmul_by_list(Arguments<kGroupedMatmulList> a) {
  const IntArrayRef ends = a.integers("group_list").value_or(IntArrayRef());
  a.check(ends.empty() || (ends[0] >= 0 && std::ranges::is_sorted(ends)), "group_list ", ends,
          " holds the ends of the groups, so it must not be negative or decrease");
  const int64_t group_type = a.integer("group_type", kAlongM);
  a.check(group_type == -1 || group_type == kAlongM, "group_type ", group_type,
          " needs a tensor for group_list");
  const Tensors y = allocate_grouped_outputs(a, kAlongM, ends);
  Tensors x = reinterpreted_list(a.tensors("x"));
  Tensors weights = reinterpreted_list(a.tensors("weight"));
  for (size_t i = 0; x.size() > 1 && i < std::min(x.size(), ends.size()); ++i) {
    a.check(x[i].sym_size(0) == ends[i] - (i > 0 ? ends[i - 1] : 0), "group_list ", ends,
            " does not fit the rows of x[", i, "]");
  }
  a.accept({"bias", "scale", "offset", "antiquant_scale", "antiquant_offset"});
  a.refuse_unread();
  if (a.is_meta() || zero_if_no_terms(a, x, y)) return {y};

  prepare_layout(x, weights, kAlongM);
  // This entry takes no stacked weights, but only a tensor for each group.
  const bool stacked = weights.size() == 1 && weights[0].dim() == 3;
  const auto by_group = [&](c10::OptionalArrayRef<Tensor> given) {
    const TensorList list = given.value_or(TensorList());
    return stacked && list.size() == 1 && list[0].dim() > 1 ? list[0].unbind() : list.vec();
  };
  weights = by_group(weights);
  // With an x and a result for each weight, it also needs a split_item below 2, and untransposed
  // weights.
  const bool ungrouped = x.size() == weights.size() && y.size() == weights.size();
  if (ungrouped) std::ranges::transform(weights, weights.begin(), row_major);
  a.launch(aclnn::GroupedMatmul, x, weights, if_any(by_group(a.tensors("bias"))),
           if_any(by_group(a.tensors("scale"))), if_any(by_group(a.tensors("offset"))),
           if_any(by_group(a.tensors("antiquant_scale"))),
           if_any(by_group(a.tensors("antiquant_offset"))), ends,
           ungrouped ? int64_t{0} : a.integer("split_item"), y);
  return {y};
}

Results grouped_matmul_finalize_routing(Arguments<kGroupedMatmulFinalizeRouting> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("w", 3, 3);
  a.check(a.dtype("dtype", at::kFloat) == at::kFloat, "dtype must be float32");
  const int64_t rows = a.integer("output_bs");
  a.check(rows >= 0, "output_bs is negative");
  In x = a.tensor("x");
  const Tensor out = a.result(
      {rows > 0 ? SymInt(rows) : x.sym_size(0), columns_of(a, a.tensor("w"), x)}, at::kFloat);
  Tensor shared = a.tensor("shared_input");
  Tensor logit = a.tensor("logit");
  const auto run = [&](auto& entry, In weight) {
    a.launch(entry, a.typed("x"), weight, a.typed("scale"), a.tensor("bias"), a.tensor("offset"),
             std::nullopt, std::nullopt, a.typed("pertoken_scale"), a.tensor("group_list"), shared,
             logit, a.tensor("row_index"), /*dtype=*/0,
             static_cast<float>(a.real("shared_input_weight", 1)), a.integer("shared_input_offset"),
             false, false, a.integer("group_list_type", 1), a.integers("tuning_config"), out);
  };
  const Tensor weight = a.typed("w");
  // Before the Ascend 950, only the entry for FRACTAL_NZ weights multiplies int8 by int8.
  if (a.is_meta() || weight.scalar_type() != at::kChar || (chip().is_950 && !is_fractal(weight))) {
    if (!a.is_meta() && !chip().is_950 && out.numel() > 0) {
      // There this entry requires both.
      if (!shared.defined()) shared = a.result({1, out.size(1)}, at::kBFloat16).zero_();
      if (!logit.defined()) logit = a.result({x.size(0)}, at::kFloat).fill_(1);
    }
    run(aclnn::GroupedMatmulFinalizeRoutingV3, weight);
  } else {
    const bool ready = is_whole_fractal(weight) && weight.is_contiguous();
    run(aclnn::GroupedMatmulFinalizeRoutingWeightNzV2, ready ? weight : to_fractal(weight));
  }
  return {out};
}

// A 5-D weight has its FRACTAL_NZ layout in its shape: [experts, strips, K / 16, 16, strip width].
Tensor as_matrices(In weight) {
  if (weight.dim() != 5) return weight;
  const bool is_view = is_fractal(weight) && formatted_storage(weight)->sizes.size() == 3;
  return (is_view ? weight : weight.permute({0, 2, 3, 1, 4}))
      .reshape({weight.size(0), weight.size(2) * weight.size(3), weight.size(1) * weight.size(4)});
}

// Returns, for each row of x, its expert's row of `by_expert`.
Tensor by_row(Arguments<kGroupedMatmulSwigluQuantV2> a, In by_expert) {
  In list = a.tensor("group_list");
  const Tensor ends = a.integer("group_list_type") == 0 ? list.contiguous() : list.cumsum(0);
  const Tensor experts = at::searchsorted(ends, at::arange(a.tensor("x").size(0), list.options()),
                                          /*out_int32=*/false, /*right=*/true);
  return by_expert.index_select(0, experts.clamp_max(list.size(0) - 1));
}

// The output has the widest dtype that npu_grouped_matmul offers for these operands.
Tensor dequantized_matmul(Arguments<kGroupedMatmulSwigluQuantV2> a) {
  In x = a.tensor("x");
  In x_scale = a.tensor("x_scale");
  Tensors weights = a.tensors("weight")->vec();
  std::ranges::transform(weights, weights.begin(), as_matrices);
  Tensors scales = a.typed_tensors("weight_scale");
  const ScalarType x_dtype = a.dtype("x_dtype", logical_dtype_of(x));
  const ScalarType logical_dtype = a.dtype("weight_dtype", logical_dtype_of(weights[0]));
  Tensor groups = a.tensor("group_list");
  int64_t list_type = a.integer("group_list_type");
  const auto multiply = [&](ScalarType dtype, const Tensors& scale, const Tensors& antiquant_scale,
                            const Tensors& rows) {
    return a
        .call<kGroupedMatmul>({{"x", Tensors{x}},
                               {"weight", weights},
                               {"bias", a["weight_assist_matrix"]},
                               {"scale", scale},
                               {"antiquant_scale", antiquant_scale},
                               {"per_token_scale", rows},
                               {"group_list", groups},
                               {"group_list_type", list_type},
                               {"split_item", 2},
                               {"group_type", kAlongM},
                               {"output_dtype", dtype}})[0]
        .toTensorVector()[0];
  };
  const Tensors rows{a.typed("x_scale")};
  if (logical_dtype == at::kChar) {
    return multiply(at::kInt, {}, {}, {}).to(at::kFloat) * by_row(a, scales[0]) *
           x_scale.unsqueeze(1);
  }
  if (logical_dtype == at::kInt || logical_dtype == kInt4) {
    Tensor& scale = scales[0];
    if (scale.is_floating_point())
      scale = scale.to(at::kFloat).view(at::kInt).to(at::kLong).bitwise_and(UINT32_MAX);
    if (x_dtype == at::kChar && scale.dim() == 2) scale = scale.unsqueeze(1);
    if (std::exchange(list_type, 1) == 0) groups = groups.diff(1, 0, groups.new_zeros({1}));
    return multiply(at::kBFloat16, scales, {}, rows);
  }
  if (packing_factor(logical_dtype) > packing_factor(x_dtype))
    return multiply(at::kBFloat16, {}, scales, rows);
  if (scales[0].scalar_type() != kE8M0) scales[0] = scales[0].to(at::kFloat);
  return multiply(at::kFloat, scales, {}, rows);
}

Results quantized_rows(Arguments<kGroupedMatmulSwigluQuantV2> a, In values,
                       ScalarType logical_dtype, bool mx) {
  if (logical_dtype == at::kChar) {
    const Tensor scale = values.abs().amax(1, /*keepdim=*/true).div_(INT8_MAX);
    return {values.div(scale.masked_fill(scale == 0, 1)).round_().to(at::kChar), scale.squeeze(1)};
  }
  const Tensor input = values.to(at::kBFloat16);
  if (mx) return a.call<kDynamicMxQuant>({{"input", input}, {"dst_type", a["quant_dtype"]}});
  return a.call<kDynamicQuant>(
      {{"input", input}, {"dst_type", a["quant_dtype"]}, {"quant_mode", "pertoken"}});
}

// CANN's entries for this have no public signature, so it is decomposed. It is not a composite that
// compilers trace, because the meaning of a weight depends on its storage format.
Results grouped_matmul_swiglu_quant(Arguments<kGroupedMatmulSwigluQuantV2> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("group_list", 1, 1);
  In x = a.tensor("x");
  a.check(a.given("weight") && a.given("weight_scale"),
          "weight and weight_scale each need a tensor");
  const TensorList weights = *a.tensors("weight");
  const Tensor scale = (*a.tensors("weight_scale"))[0];
  const bool mx = a.dtype("weight_scale_dtype", scale.scalar_type()) == kE8M0;
  a.check(weights[0].dim() >= 2 && (mx || (weights.size() == 1 && weights[0].dim() > 2)),
          "weight must be one stack of matrices, or with MX scales a list of them");
  const SymInt columns =
      columns_of(a, weights[0], x) * (weights[0].dim() == 5 ? weights[0].sym_size(1) : 1);
  a.check(columns % (mx ? 128 : 2) == 0, "the weight's ", columns,
          " columns must be a multiple of ", mx ? 128 : 2);
  const SymInt experts = a.tensor("group_list").sym_size(0);
  const int64_t mode = a.integer("dequant_mode");
  a.check(
      mx ? mode == 2 : (mode == 0 || mode == 1) && scale.dim() == 2 + mode, "dequant_mode is ",
      mode,
      ", but must be 0 for a weight_scale of 2 dimensions, 1 for one of 3, and 2 for MX scales");
  a.check(mode != 1 || weights[0].scalar_type() == at::kInt, "dequant_mode 1 is for int4 weights");
  a.check(a.integer("quant_mode") == (mx ? 2 : 0),
          "quant_mode must be 2 with MX scales, and else 0");
  a.check(mx || (scale.sym_size(0) == experts && scale.sym_size(-1) == columns), "weight_scale ",
          scale.sym_sizes(), " does not fit ", experts, " groups of ", columns, " columns");
  a.check(mx || a.tensor("x_scale").sym_sizes() == x.sym_sizes().slice(0, 1),
          "x_scale needs a number for each row of x");
  a.check(a.integer("group_list_type") == 0 || a.integer("group_list_type") == 1,
          "group_list_type must be 0 or 1");
  In smooth = a.tensor("smooth_scale");
  a.check(!smooth.defined() || smooth.sym_sizes() == c10::SymIntArrayRef{experts} ||
              smooth.sym_sizes() == c10::SymIntArrayRef{experts, columns / 2},
          "smooth_scale needs a number, or a row of the result's width, for each group");
  // In both dtype arguments the code 0 (uint8) means the default. In dequant_dtype, int8 does too.
  ScalarType compute_dtype = a.dtype("dequant_dtype", at::kFloat);
  if (compute_dtype == at::kByte || compute_dtype == at::kChar) compute_dtype = at::kFloat;
  a.check(
      compute_dtype == at::kFloat || compute_dtype == at::kHalf || compute_dtype == at::kBFloat16,
      "dequant_dtype must be float32, float16 or bfloat16");
  ScalarType logical_dtype = a.dtype("quant_dtype", at::kChar);
  if (logical_dtype == at::kByte) logical_dtype = at::kChar;
  const bool fp8 = logical_dtype == at::kFloat8_e4m3fn || logical_dtype == at::kFloat8_e5m2;
  a.check(fp8 || (mx ? logical_dtype == kFloat4E2M1 || logical_dtype == kFloat4E1M2
                     : logical_dtype == at::kChar || logical_dtype == kHiFloat8),
          "quant_dtype is not one that this quant_mode gives");
  a.accept({"x_scale", "weight_assist_matrix", "tuning_config", "x_dtype", "x_scale_dtype"});
  a.refuse_unread();

  const ScalarType storage_dtype =
      logical_dtype == kFloat4E2M1 ? ScalarType::Float4_e2m1fn_x2 : storage_dtype_of(logical_dtype);
  if (a.is_meta() || x.size(0) == 0) {
    const SymInt rows = x.sym_size(0);
    return {a.result({rows, columns / (2 * packing_factor(logical_dtype))}, storage_dtype),
            mx ? a.result({rows, columns / 128, SymInt(2)}, kE8M0) : a.result({rows}, at::kFloat)};
  }
  const Tensors halves = dequantized_matmul(a).to(compute_dtype).to(at::kFloat).chunk(2, 1);
  const Tensor values = at::silu(halves[0]).mul_(halves[1]);
  if (smooth.defined()) values.mul_(by_row(a, smooth.reshape({smooth.size(0), -1})));
  const Results results = quantized_rows(a, values, logical_dtype, mx);
  return {results[0].toTensor().view(storage_dtype),
          results[1].toTensor().view(mx ? kE8M0 : at::kFloat)};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kGroupedMatmul, grouped_matmul>(library);
  define_operator<kGroupedMatmulList, grouped_matmul_by_list>(library);
  define_operator<kGroupedMatmulFinalizeRouting, grouped_matmul_finalize_routing>(library);
  define_operator<kGroupedMatmulSwigluQuantV2, grouped_matmul_swiglu_quant>(library);
}

}  // namespace npu
