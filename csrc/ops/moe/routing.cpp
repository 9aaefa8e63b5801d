// MoE routing for inference: sorting tokens by expert, and counting them for the grouped matmul
// that follows.
#include "abi/aclnn/moe.h"

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr Schema kMoeInitRouting(R"(
    npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num)
        -> (Tensor, Tensor, Tensor))");

Results init_routing(Arguments<kMoeInitRouting> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("expert_idx", 2, 2);
  In x = a.tensor("x");
  In experts = a.tensor("expert_idx");
  a.check(a.integer("active_num") >= 0, "active_num must not be negative");
  const SymInt active = x.sym_size(0).min(a.integer("active_num"));
  const Tensor expanded = a.result(with_size(x, 0, active * experts.sym_size(1)), x.scalar_type());
  const Tensor rows = a.result({experts.sym_numel()}, at::kInt);
  const Tensor sorted = a.result_like(rows);
  a.launch(aclnn::MoeInitRouting, x, a.tensor("row_idx"), experts,
           active.maybe_as_int().value_or(0), expanded, rows, sorted);
  return {expanded, rows, sorted};
}

// The dtypes and the scale shape that a quant_mode gives to a row.
struct RowFormat {
  ScalarType logical_dtype;
  ScalarType scale_dtype = at::kFloat;
  Shape scales = {};  // the shape of one row's scales
};

RowFormat quantized_format(OperatorCall a, int64_t mode, const SymInt& width) {
  const auto fp8 = [&](int64_t first) {
    return (mode - first) % 2 == 0 ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn;
  };
  switch (mode) {
    case 0:
    case 1:
      return {at::kChar};
    case 2:
    case 3:
    case 16:
    case 17:
      return {fp8(2), kE8M0, {blocks_in(width, 64) * 2}};
    case 4:
    case 5:
    case 14:
    case 15:
      return {fp8(4), at::kFloat, {blocks_in(width, 128)}};
    case 6:
    case 7:
    case 8:
      return {kHiFloat8};
    case 9:
      return {kFloat4E2M1, kE8M0, {blocks_in(width, 64), 2}};
    case 11:
    case 12:
      return {fp8(11), at::kFloat, {blocks_in(width, 256), 2}};
    default:
      a.check(mode == 13, "there is no quant_mode ", mode);
      return {kInt4};
  }
}

constexpr Schema kMoeInitRoutingV2(R"(
    npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None,
        int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0,
        int expert_tokens_num_type=0, bool expert_tokens_num_flag=False, int quant_mode=-1,
        int[2] active_expert_range=[], int row_idx_type=0, int? x_dtype=None)
        -> (Tensor, Tensor, Tensor, Tensor))");

RowFormat row_format(Arguments<kMoeInitRoutingV2> a) {
  In x = a.tensor("x");
  const int64_t mode = a.integer("quant_mode");
  const ScalarType named = a.dtype("x_dtype", logical_dtype_of(x));
  if (mode != -1) {
    RowFormat format = quantized_format(a, mode, x.sym_size(1));
    a.check(named == logical_dtype_of(x) || named == format.logical_dtype,
            "x_dtype is not what quant_mode=", mode, " gives. For int4 there is quant_mode=13.");
    return format;
  }
  if (!a.given("scale") || !(c10::isFloat8Type(named) || named == kFloat4E2M1)) return {named};
  return {named, kE8M0, {blocks_in(unpacked_size(x, 1, named), 64), 2}};
}

Results init_routing_v2(Arguments<kMoeInitRoutingV2> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("expert_idx", 2, 2);
  In x = a.tensor("x");
  const int64_t experts = a.integer("expert_num");
  const int64_t active = a.integer("active_num");
  const int64_t capacity = a.integer("expert_capacity");
  const int64_t count_type = a.integer("expert_tokens_num_type");
  const int64_t mode = a.integer("quant_mode");
  const bool padded = a.integer("drop_pad_mode") == 1;
  const std::array all_experts{int64_t{0}, experts};
  IntArrayRef range = a.integers("active_expert_range").value_or(all_experts);
  if (range.empty()) range = all_experts;
  a.check(experts > 0, "expert_num must be given, and positive");
  a.check(range.size() == 2 && range[0] <= range[1], "active_expert_range must be [start, end]");
  a.check(!padded || capacity > 0, "drop_pad_mode=1 needs a positive expert_capacity");

  const RowFormat format = row_format(a);
  const SymInt slots = a.tensor("expert_idx").sym_numel();
  const SymInt rows = padded ? SymInt(experts * capacity) : active > 0 ? slots.min(active) : slots;
  const bool packs = mode != -1 && packing_factor(format.logical_dtype) > 1;
  a.check(!packs || x.sym_size(1) % 2 == 0, "results of 4 bits need an even hidden size");
  Shape shape = padded ? Shape{experts, capacity} : Shape{rows};
  shape.push_back(x.sym_size(1) / (packs ? 2 : 1));
  const Tensor expanded = a.result(shape, mode == -1 ? x.scalar_type()
                                          : packs    ? at::kByte
                                                     : storage_dtype_of(format.logical_dtype));
  const Tensor indices = a.result({slots}, at::kInt);
  const Tensor counts =
      a.result(count_type == 2 ? Shape{experts, 2} : Shape{range[1] - range[0]}, at::kLong);
  Shape scale_shape = format.scales;
  scale_shape.insert(scale_shape.begin(), rows);
  // Scales that come in pairs are returned as uint8.
  const bool paired = format.scales.size() == 2;
  const Tensor scales =
      a.result(scale_shape, paired ? storage_dtype_of(format.scale_dtype) : format.scale_dtype);

  a.accept({"scale", "offset", "expert_tokens_num_flag", "row_idx_type"});
  if (!a.is_meta() && x.size(0) == 0 && !padded) return {expanded, indices, counts.zero_(), scales};
  In scale = a.tensor("scale");
  a.launch(aclnn::MoeInitRoutingV3, mode == -1 ? reinterpreted(x, format.logical_dtype) : x,
           a.tensor("expert_idx"), mode == -1 && paired ? reinterpreted(scale, kE8M0) : scale,
           a.tensor("offset"), active, capacity, experts, a.integer("drop_pad_mode"), count_type,
           a.flag("expert_tokens_num_flag"), mode, range, a.integer("row_idx_type"),
           reinterpreted(expanded, format.logical_dtype), indices, counts,
           reinterpreted(scales, format.scale_dtype));
  return {expanded, indices, counts, scales};
}

constexpr Schema kMoeComputeExpertTokens(R"(
    npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor)");

Results compute_expert_tokens(Arguments<kMoeComputeExpertTokens> a) {
  In sorted = a.tensor("sorted_expert_for_source_row");
  const int64_t experts = a.integer("num_expert");
  a.check(experts > 0, "num_expert must be positive");
  const Tensor ends = a.result({experts}, sorted.scalar_type());
  a.launch(aclnn::MoeComputeExpertTokens, sorted, experts, ends);
  return {ends};
}

constexpr Schema kMoeReRouting(R"(
    npu_moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *,
        Tensor? per_token_scales=None, int expert_token_num_type=1, int idx_type=0,
        int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor))");

// The input tokens are sorted by rank and then by expert, and the output tokens by expert and then
// by rank.
Results re_routing(Arguments<kMoeReRouting> a) {
  a.check_rank("tokens", 2, 2);
  a.check_rank("expert_token_num_per_rank", 2, 2);
  In tokens = a.tensor("tokens");
  In counts = a.tensor("expert_token_num_per_rank");
  In scales = a.tensor("per_token_scales");
  const int64_t index_type = a.integer("idx_type");
  a.check(counts.scalar_type() == at::kInt || counts.scalar_type() == at::kLong,
          "expert_token_num_per_rank must be int32 or int64");
  a.check(!scales.defined() || (scales.dim() > 0 && scales.sym_size(0) == tokens.sym_size(0)),
          "per_token_scales must have a row for each token");
  a.check(a.integer("expert_token_num_type") == 1, "expert_token_num_type must be 1");
  a.check(index_type == 0 || index_type == 1, "idx_type must be 0 or 1");
  a.check(c10::elementSize(a.dtype("tokens_dtype", tokens.scalar_type())) == tokens.itemsize(),
          "tokens cannot hold tokens_dtype");
  assert_all((counts >= 0).all() & (counts.sum() == Scalar(tokens.sym_size(0))),
             "npu_moe_re_routing: expert_token_num_per_rank must not be negative, and must add up "
             "to the number of tokens");
  const Tensor positions = at::arange(tokens.sym_size(0), counts.options().dtype(at::kLong));
  const Tensor runs = at::searchsorted(counts.flatten().cumsum(0), positions, /*out_int32=*/false,
                                       /*right=*/true);
  // The card sorts floats much faster than integers.
  const Tensor order =
      runs.remainder(counts.sym_size(1)).to(at::kFloat).argsort(/*stable=*/true, 0);
  return {tokens.index_select(0, order),
          scales.defined() ? scales.index_select(0, order) : at::zeros_like(order, at::kFloat),
          (index_type == 0 ? order : order.scatter(0, order, positions)).to(at::kInt),
          counts.sum(0, /*keepdim=*/false, counts.scalar_type())};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kMoeInitRouting, init_routing>(library);
  define_operator<kMoeInitRoutingV2, init_routing_v2>(library);
  define_operator<kMoeComputeExpertTokens, compute_expert_tokens>(library);
  define_composite<kMoeReRouting, re_routing>(library);
}

}  // namespace npu
