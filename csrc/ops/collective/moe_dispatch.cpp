// MoE dispatch and combine: sending tokens to the ranks that hold their experts, and summing the
// outputs that come back.
#include "abi/aclnn/collective.h"

#include "csrc/core/system.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

enum QuantMode : uint8_t { kNone = 0, kPerGroup = 3, kMx = 4 };

constexpr Schema kMoeDistributeDispatch(R"(
    npu_moe_distribute_dispatch(Tensor x, Tensor expert_ids, str group_ep, int ep_world_size,
        int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, Tensor? x_active_mask=None,
        Tensor? expert_scales=None, str group_tp="", int tp_world_size=0, int tp_rank_id=0,
        int expert_shard_type=0, int shared_expert_num=1, int shared_expert_rank_num=0,
        int quant_mode=0, int global_bs=0, int expert_token_nums_type=1)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor))");

constexpr Schema kMoeDistributeDispatchV2(R"(
    npu_moe_distribute_dispatch_v2(Tensor x, Tensor expert_ids, str group_ep, int ep_world_size,
        int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, Tensor? x_active_mask=None,
        Tensor? expert_scales=None, Tensor? elastic_info=None, Tensor? performance_info=None,
        str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0,
        int shared_expert_num=1, int shared_expert_rank_num=0, int quant_mode=0, int global_bs=0,
        int expert_token_nums_type=1, str comm_alg="", int zero_expert_num=0, int copy_expert_num=0,
        int const_expert_num=0, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor))");

constexpr Schema kMoeDistributeCombine(R"(
    npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, Tensor expand_idx,
        Tensor ep_send_counts, Tensor expert_scales, str group_ep, int ep_world_size,
        int ep_rank_id, int moe_expert_num, *, Tensor? tp_send_counts=None,
        Tensor? x_active_mask=None, Tensor? activation_scale=None, Tensor? weight_scale=None,
        Tensor? group_list=None, Tensor? expand_scales=None, Tensor? shared_expert_x=None,
        str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0,
        int shared_expert_num=1, int shared_expert_rank_num=0, int global_bs=0, int out_dtype=0,
        int comm_quant_mode=0, int group_list_type=0) -> Tensor)");

constexpr Schema kMoeDistributeCombineV2(R"(
    npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids,
        Tensor assist_info_for_combine, Tensor ep_send_counts, Tensor expert_scales, str group_ep,
        int ep_world_size, int ep_rank_id, int moe_expert_num, *, Tensor? tp_send_counts=None,
        Tensor? x_active_mask=None, Tensor? expand_scales=None, Tensor? shared_expert_x=None,
        Tensor? elastic_info=None, Tensor? ori_x=None, Tensor? const_expert_alpha_1=None,
        Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None,
        Tensor? performance_info=None, str group_tp="", int tp_world_size=0, int tp_rank_id=0,
        int expert_shard_type=0, int shared_expert_num=1, int shared_expert_rank_num=0,
        int global_bs=0, int comm_quant_mode=0, str comm_alg="", int zero_expert_num=0,
        int copy_expert_num=0, int const_expert_num=0) -> Tensor)");

constexpr Schema kMoeDistributeCombineAddRmsNorm(R"(
    npu_moe_distribute_combine_add_rms_norm(Tensor expand_x, Tensor expert_ids, Tensor expand_idx,
        Tensor ep_send_counts, Tensor expert_scales, Tensor residual_x, Tensor gamma, str group_ep,
        int ep_world_size, int ep_rank_id, int moe_expert_num, *, Tensor? tp_send_counts=None,
        Tensor? x_active_mask=None, Tensor? activation_scale=None, Tensor? weight_scale=None,
        Tensor? group_list=None, Tensor? expand_scales=None, Tensor? shared_expert_x=None,
        Tensor? elastic_info=None, Tensor? ori_x=None, Tensor? const_expert_alpha_1=None,
        Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None, str group_tp="",
        int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1,
        int shared_expert_rank_num=0, int global_bs=0, int out_dtype=0, int comm_quant_mode=0,
        int group_list_type=0, str comm_alg="", float norm_eps=1e-06, int zero_expert_num=0,
        int copy_expert_num=0, int const_expert_num=0) -> (Tensor, Tensor, Tensor))");

using DistributeArguments =
    Arguments<kMoeDistributeDispatch, kMoeDistributeDispatchV2, kMoeDistributeCombine,
              kMoeDistributeCombineV2, kMoeDistributeCombineAddRmsNorm>;

SymInt global_batch(DistributeArguments a) {
  const int64_t given = a.integer("global_bs");
  a.check(given >= 0, "global_bs is negative");
  return given > 0 ? given : a.tensor("expert_ids").sym_size(0) * a.integer("ep_world_size");
}

// Launches the entry with the arguments that describe the ranks. Every entry takes those between
// its tensors and its own settings.
template <class Entry, class Tensors, class... Rest>
void launch_among_ranks(DistributeArguments a, Entry& entry, const Tensors& tensors,
                        const Rest&... rest) {
  std::apply(
      [&](const auto&... first) {
        a.launch<Launch::kAlways>(
            entry, first..., a.text("group_ep"), a.integer("ep_world_size"),
            a.integer("ep_rank_id"), a.integer("moe_expert_num"), a.text("group_tp"),
            a.integer("tp_world_size"), a.integer("tp_rank_id"), a.integer("expert_shard_type"),
            a.integer("shared_expert_num"), a.integer("shared_expert_rank_num"), rest...);
      },
      tensors);
}

// Whether the call uses an argument that only the newer entries take. Older CANN releases lack
// those entries.
bool needs_newer_entry(DistributeArguments a) {
  return a.integer("zero_expert_num") != 0 || a.integer("copy_expert_num") != 0 ||
         a.integer("const_expert_num") != 0 || a.given("elastic_info") || a.given("ori_x") ||
         a.given("const_expert_alpha_1") || a.given("const_expert_alpha_2") ||
         a.given("const_expert_v");
}

struct Capacity {
  int64_t experts;
  SymInt rows;
};

using DispatchArguments = Arguments<kMoeDistributeDispatch, kMoeDistributeDispatchV2>;

// Returns the number of experts on this rank, and the largest number of rows that it can receive.
// The first ranks hold the shared experts.
Capacity capacity(DispatchArguments a, const SymInt& batch) {
  const int64_t ranks = a.integer("ep_world_size");
  const int64_t shared_ranks = a.integer("shared_expert_rank_num");
  const int64_t shared = a.integer("shared_expert_num");
  a.check(shared_ranks >= 0 && shared_ranks < ranks,
          "shared_expert_rank_num must lie in [0, ep_world_size)");
  a.check(shared_ranks == 0 || (shared > 0 && shared_ranks % shared == 0),
          "shared_expert_num must divide shared_expert_rank_num");
  const int64_t experts = a.integer("moe_expert_num") / (ranks - shared_ranks);
  a.check(experts > 0, "moe_expert_num must give each rank an expert");
  Capacity routed{experts, batch * a.tensor("expert_ids").sym_size(1).min(experts)};
  if (shared_ranks == 0) return routed;
  const SymInt rows = batch / ranks * blocks_in(ranks, shared_ranks / shared);
  if (a.given("elastic_info")) return {experts, rows.max(routed.rows)};  // it may get either role
  return a.integer("ep_rank_id") < shared_ranks ? Capacity{1, rows} : routed;
}

// Allocates the output for the dynamic scales, and returns it with its logical dtype.
std::pair<Tensor, ScalarType> dynamic_scales(DispatchArguments a, const SymInt& rows) {
  const int64_t mode = a.integer("quant_mode");
  const SymInt width = a.tensor("x").sym_size(1);
  In given = a.tensor("scales");
  if (mode == kNone && given.defined() && given.dim() > 0) {  // they are sent with their tokens
    return {a.result(with_size(given, 0, rows), given.scalar_type()),
            a.dtype("scales_dtype", logical_dtype_of(given))};
  }
  if (mode >= kMx)
    return {a.result({rows, blocks_in(width, 64) * 2}, storage_dtype_of(kE8M0)), kE8M0};
  return {
      a.result(mode == kPerGroup ? Shape{rows, blocks_in(width, 128)} : Shape{rows}, at::kFloat),
      at::kFloat};
}

Results moe_dispatch(DispatchArguments a) {
  a.check_rank("x", 2, 2);
  a.check_rank("expert_ids", 2, 2);
  const SymInt batch = global_batch(a);
  const auto [experts, rows] = capacity(a, batch);
  In x = a.tensor("x");
  In ids = a.tensor("expert_ids");
  const int64_t ranks = a.integer("ep_world_size");
  const int64_t mode = a.integer("quant_mode");
  const int64_t tp_ranks = a.integer("tp_world_size");
  a.check(tp_ranks == 0 || tp_ranks == 1,
          "tp_world_size must be 0 or 1: there is no tensor parallelism");
  const bool is_first_version = !a.has("comm_alg");

  const ScalarType given = a.dtype("x_dtype", logical_dtype_of(x));
  const ScalarType logical_dtype = a.dtype("y_dtype", mode == kNone ? given : at::kChar);
  const Tensor expanded = a.quantized_result({rows, unpacked_size(x, 1, given)}, logical_dtype);
  const auto [scales, scales_dtype] = dynamic_scales(a, rows);
  const Tensor indices =
      a.result({is_first_version ? ids.sym_numel() : ids.sym_numel().max(rows * 128)}, at::kInt);
  const Tensor tokens = a.result({experts}, at::kLong);
  SymInt count_size = ranks * experts;
  // Add room for the partial sums within each server of eight devices.
  if (a.given("expert_scales") && (is_first_version || !chip().is_950))
    count_size += batch * ids.sym_size(1) * (2 * (ranks / 8));
  const Tensor counts = a.result({count_size}, at::kInt);
  const Tensor tp_counts = a.result({tp_ranks}, at::kInt);
  const Tensor weights = a.result({rows}, at::kFloat);

  const std::tuple tensors(a.typed("x"), ids, a.typed("scales"), a.tensor("x_active_mask"),
                           a.tensor("expert_scales"));
  const auto run = [&](auto& entry, const auto& more, const auto&... settings) {
    launch_among_ranks(
        a, entry, std::tuple_cat(tensors, more), mode, batch.maybe_as_int().value_or(0),
        a.integer("expert_token_nums_type"), settings..., reinterpreted(expanded, logical_dtype),
        reinterpreted(scales, scales_dtype), indices, tokens, counts, tp_counts, weights);
  };
  if (is_first_version) {
    run(aclnn::MoeDistributeDispatch, std::tuple());
  } else if (needs_newer_entry(a)) {
    run(aclnn::MoeDistributeDispatchV3, std::tuple(a.tensor("elastic_info")), a.text("comm_alg"),
        a.integer("zero_expert_num"), a.integer("copy_expert_num"), a.integer("const_expert_num"));
  } else {
    run(aclnn::MoeDistributeDispatchV2, std::tuple(), a.text("comm_alg"));
  }
  return {expanded, scales, indices, tokens, counts, tp_counts, weights};
}

using CombineArguments =
    Arguments<kMoeDistributeCombine, kMoeDistributeCombineV2, kMoeDistributeCombineAddRmsNorm>;

// Launches a combine entry. It takes the tensors `middle` after the five required ones, and `last`
// after the optional ones.
template <class Entry, class Middle, class Last, class... Rest>
void launch_combine(CombineArguments a, Entry& entry, const Middle& middle, const Last& last,
                    const Rest&... rest) {
  const std::tuple needed(a.tensor("expand_x"), a.tensor("expert_ids"),
                          a.tensor("assist_info_for_combine|expand_idx"),
                          a.tensor("ep_send_counts"), a.tensor("expert_scales"));
  const std::tuple optional(a.tensor("tp_send_counts"), a.tensor("x_active_mask"),
                            a.tensor("activation_scale"), a.tensor("weight_scale"),
                            a.tensor("group_list"), a.tensor("expand_scales"));
  launch_among_ranks(a, entry, std::tuple_cat(needed, middle, optional, last),
                     global_batch(a).maybe_as_int().value_or(0), a.integer("out_dtype"),
                     a.integer("comm_quant_mode"), a.integer("group_list_type"), rest...);
}

auto newer_tensors(CombineArguments a) {
  return std::tuple(a.tensor("shared_expert_x"), a.tensor("elastic_info"), a.tensor("ori_x"),
                    a.tensor("const_expert_alpha_1"), a.tensor("const_expert_alpha_2"),
                    a.tensor("const_expert_v"));
}

Results moe_combine(Arguments<kMoeDistributeCombine, kMoeDistributeCombineV2> a) {
  a.check_rank("expand_x", 2, 2);
  a.check_rank("expert_ids", 2, 2);
  In rows = a.tensor("expand_x");
  const Tensor x =
      a.result({a.tensor("expert_ids").sym_size(0), rows.sym_size(1)}, rows.scalar_type());
  if (!a.has("comm_alg")) {
    launch_combine(a, aclnn::MoeDistributeCombine, std::tuple(), std::tuple(), x);
  } else if (needs_newer_entry(a)) {
    launch_combine(a, aclnn::MoeDistributeCombineV3, std::tuple(), newer_tensors(a),
                   a.text("comm_alg"), a.integer("zero_expert_num"), a.integer("copy_expert_num"),
                   a.integer("const_expert_num"), x);
  } else {
    launch_combine(a, aclnn::MoeDistributeCombineV2, std::tuple(),
                   std::tuple(a.tensor("shared_expert_x")), a.text("comm_alg"), x);
  }
  return {x};
}

Results combine_add_rms_norm(Arguments<kMoeDistributeCombineAddRmsNorm> a) {
  a.check_rank("expand_x", 2, 2);
  a.check_rank("expert_ids", 2, 2);
  In rows = a.tensor("expand_x");
  const SymInt tokens = a.tensor("expert_ids").sym_size(0);
  const Tensor y = a.result({tokens, 1, rows.sym_size(1)}, rows.scalar_type());
  const Tensor rstd = a.result({tokens, 1, 1}, at::kFloat);
  const Tensor x = a.result_like(y);
  const std::tuple norm(a.tensor("residual_x"), a.tensor("gamma"));
  const auto epsilon = static_cast<float>(a.real("norm_eps"));
  if (needs_newer_entry(a)) {
    launch_combine(a, aclnn::MoeDistributeCombineAddRmsNormV2, norm, newer_tensors(a),
                   a.text("comm_alg"), epsilon, a.integer("zero_expert_num"),
                   a.integer("copy_expert_num"), a.integer("const_expert_num"), y, rstd, x);
  } else {
    launch_combine(a, aclnn::MoeDistributeCombineAddRmsNorm, norm,
                   std::tuple(a.tensor("shared_expert_x")), a.text("comm_alg"), epsilon, y, rstd,
                   x);
  }
  return {y, rstd, x};
}

constexpr Schema kAttentionToFfn(R"(
    npu_attention_to_ffn(Tensor x, Tensor session_id, Tensor micro_batch_id, Tensor layer_id,
        Tensor expert_ids, Tensor expert_rank_table, str group, int world_size,
        int[] ffn_token_info_table_shape, int[] ffn_token_data_shape,
        int[] attn_token_info_table_shape, int moe_expert_num, *, Tensor? scales=None,
        Tensor? active_mask=None, int quant_mode=0, int sync_flag=0, int ffn_start_rank_id=0)
        -> ())");

// This writes into the communication windows of the other ranks, which do not call it themselves.
Results attention_to_ffn(Arguments<kAttentionToFfn> a) {
  In x = a.tensor("x");
  a.launch<Launch::kAlways>(
      aclnn::AttentionToFFN, x, a.tensor("session_id"), a.tensor("micro_batch_id"),
      a.tensor("layer_id"), a.tensor("expert_ids"), a.tensor("expert_rank_table"),
      a.tensor("scales"), a.tensor("active_mask"), a.text("group"), a.integer("world_size"),
      a.integers("ffn_token_info_table_shape"), a.integers("ffn_token_data_shape"),
      a.integers("attn_token_info_table_shape"), a.integer("moe_expert_num"),
      a.integer("quant_mode"), a.integer("sync_flag"), a.integer("ffn_start_rank_id"));
  return {};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kMoeDistributeDispatch, moe_dispatch>(library);
  define_operator<kMoeDistributeDispatchV2, moe_dispatch>(library);
  define_operator<kMoeDistributeCombine, moe_combine>(library);
  define_operator<kMoeDistributeCombineV2, moe_combine>(library);
  define_operator<kMoeDistributeCombineAddRmsNorm, combine_add_rms_norm>(library);
  define_operator<kAttentionToFfn, attention_to_ffn>(library);
}

}  // namespace npu
