// Matmuls that are fused with a collective. `hcom` is the name of an HCCL communicator.
#include "abi/aclnn/collective.h"

#include <bit>

#include "csrc/core/system.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/collective/all_to_all_schema.h"
#include "csrc/ops/collective/comm_mode.h"

namespace npu {
namespace {

constexpr int64_t kStopOnFailure = 1;  // the only streamMode

constexpr Schema kMmAllReduceBase(R"(
    npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum',
        Tensor? bias=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None,
        Tensor? x3=None, Tensor? dequant_scale=None, Tensor? pertoken_scale=None,
        Tensor? comm_quant_scale_1=None, Tensor? comm_quant_scale_2=None,
        int antiquant_group_size=0, int comm_turn=0, int[]? group_sizes=None, int? y_dtype=None,
        int? x1_dtype=None, int? x2_dtype=None, int? dequant_scale_dtype=None,
        int? pertoken_scale_dtype=None, int comm_quant_mode=0, str? comm_mode=None) -> Tensor)");

// CANN reads a weight as contiguous or as transposed, whatever its strides are.
Tensor as_dense_weight(In weight) {
  return weight.is_contiguous() || weight.t().is_contiguous() ? weight : weight.contiguous();
}

// Scales and offsets for groups of rows must be transposed exactly if the weight is.
Tensor laid_out_like(In weight, In scales) {
  if (!scales.defined()) return scales;
  const bool transposes = scales.dim() == 2 && !weight.is_contiguous();
  return transposes ? scales.t().contiguous().t() : scales.contiguous();
}

int64_t packed_group_sizes(Arguments<kMmAllReduceBase> a) {
  const at::OptionalIntArrayRef sizes = a.integers("group_sizes");
  if (!sizes || sizes->empty()) return 0;
  a.check(sizes->size() == 3 &&
              std::ranges::all_of(*sizes, [](int64_t size) { return size >= 0 && size <= 0xffff; }),
          "group_sizes needs three sizes from 0 to 65535, but is ", *sizes);
  return (*sizes)[0] << 32 | (*sizes)[1] << 16 | (*sizes)[2];
}

Results mm_all_reduce(Arguments<kMmAllReduceBase> a) {
  a.check_rank("x1", 2, 3);
  a.check_rank("x2", 2, 2);
  accept_comm_mode(a.arg("comm_mode"));
  const ScalarType left = a.dtype("x1_dtype", logical_dtype_of(a.tensor("x1")));
  const ScalarType right = a.dtype("x2_dtype", logical_dtype_of(a.tensor("x2")));
  const bool is_narrow = c10::isFloat8Type(left) || c10::isBitsType(left);
  ScalarType dtype = left;
  if (left == at::kChar) {
    a.check(a.given("dequant_scale"), "an x1 of int8 needs dequant_scale");
    dtype = a.tensor("dequant_scale").scalar_type() == at::kBFloat16 ? at::kBFloat16 : at::kHalf;
  }
  a.check(!is_narrow || a.given("y_dtype"), "an x1 of 8-bit or 4-bit floats needs y_dtype");
  if (is_narrow) dtype = a.dtype("y_dtype", dtype);
  a.check(a.dtype("y_dtype", dtype) == dtype, "these operands give ", dtype, ", not y_dtype");
  const Tensor y =
      a.result(with_size(a.tensor("x1"), -1, unpacked_size(a.tensor("x2"), 1, right)), dtype);

  const Tensor weight = as_dense_weight(a.typed("x2"));
  const auto run = [&](auto& entry, const auto& operands, const auto&... settings) {
    std::apply(
        [&](const auto&... more) {
          a.launch(entry, a.typed("x1"), weight, a.tensor("bias"), more..., a.text("hcom"),
                   a.text("reduce_op"), a.integer("comm_turn"), kStopOnFailure, settings..., y);
        },
        operands);
  };
  In x3 = a.tensor("x3");
  if (is_narrow) {
    run(aclnn::QuantMatmulAllReduceV4,
        std::tuple(x3, a.typed("pertoken_scale"), a.typed("dequant_scale"),
                   a.tensor("comm_quant_scale_1"), a.tensor("comm_quant_scale_2")),
        packed_group_sizes(a), a.integer("comm_quant_mode"));
  } else if (left == at::kChar && a.given("comm_quant_scale_1")) {
    run(aclnn::QuantMatmulAllReduceV3,
        std::tuple(x3, a.typed("dequant_scale"), a.typed("pertoken_scale"),
                   a.tensor("comm_quant_scale_1"), a.tensor("comm_quant_scale_2")));
  } else if (left == at::kChar && a.given("pertoken_scale")) {
    run(aclnn::QuantMatmulAllReduceV2,
        std::tuple(x3, a.typed("dequant_scale"), a.typed("pertoken_scale")));
  } else if (left == at::kChar) {
    run(aclnn::QuantMatmulAllReduce, std::tuple(x3, a.typed("dequant_scale")));
  } else if (c10::elementSize(right) == 1) {
    run(aclnn::WeightQuantMatmulAllReduce,
        std::tuple(laid_out_like(weight, a.tensor("antiquant_scale")),
                   laid_out_like(weight, a.tensor("antiquant_offset")), x3),
        a.integer("antiquant_group_size"));
  } else if (x3.defined()) {
    run(aclnn::MatmulAllReduceV2, std::tuple(x3));
  } else {
    run(aclnn::MatmulAllReduce, std::tuple());
  }
  return {y};
}

constexpr Schema kAllGatherBaseMm(R"(
    npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, Tensor? bias=None,
        Tensor? x1_scale=None, Tensor? x2_scale=None, int gather_index=0, bool gather_output=True,
        int comm_turn=0, ScalarType? output_dtype=None, str? comm_mode=None) -> (Tensor, Tensor))");

constexpr Schema kMmReduceScatterBase(R"(
    npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *,
        str reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None,
        int comm_turn=0, ScalarType? output_dtype=None, str? comm_mode=None) -> Tensor)");

constexpr Schema kMatmulAllToAll(R"(
    npu_matmul_all_to_all(Tensor x1, Tensor x2, str hcom, int world_size, Tensor? bias=None,
        int[]? all2all_axes=None, str? comm_mode=None) -> Tensor)");

constexpr Schema kAllToAllMatmul(R"(
    npu_all_to_all_matmul(Tensor x1, Tensor x2, str hcom, int world_size, Tensor? bias=None,
        int[]? all2all_axes=None, bool all2all_out_flag=True, str? comm_mode=None)
        -> (Tensor, Tensor))");

using ShardedMatmulArguments =
    Arguments<kAllGatherBaseMm, kMmReduceScatterBase, kMatmulAllToAll, kAllToAllMatmul>;

// Sends each rank an equal share of the rows, through the process group.
Tensor all_to_all(ShardedMatmulArguments a, In rows) {
  const int64_t ranks = a.integer("world_size");
  const std::vector shares(ranks, rows.size(0) / ranks);
  return a.call<kAllToAll>({{"rows", rows}, {"sent", shares}, {"received", shares}})[0].toTensor();
}

Tensor all_gather(Arguments<kAllGatherBaseMm> a, In rows) {
  return all_to_all(a, rows.repeat({a.integer("world_size"), 1}));
}

// Checks the operands and returns the world size. With `k_is_sharded`, each rank's x1 holds only
// its shard of the K dimension.
int64_t check_matmul(ShardedMatmulArguments a, bool k_is_sharded = false) {
  a.check_rank("self|x1", 2, 2);
  a.check_rank("x2", 2, 2);
  a.accept({"hcom"});
  accept_comm_mode(a.arg("comm_mode"));
  In x1 = a.tensor("self|x1");
  In x2 = a.tensor("x2");
  In bias = a.tensor("bias");
  const int64_t ranks = a.integer("world_size");
  a.check(ranks >= 2 && ranks <= 64 && std::has_single_bit<uint64_t>(ranks),
          "world_size must be a power of two from 2 to 64, not ", ranks);
  a.check(x1.sym_size(1) * (k_is_sharded ? ranks : 1) == x2.sym_size(0), "the shapes ",
          x1.sym_sizes(), " and ", x2.sym_sizes(), " cannot be multiplied");
  const ScalarType dtype = x1.scalar_type();
  a.check(
      x2.scalar_type() == dtype &&
          (a.given("x2_scale") ? dtype == at::kChar : dtype == at::kHalf || dtype == at::kBFloat16),
      "both operands must be float16 or bfloat16, or int8 with x2_scale, but they are ", dtype,
      " and ", x2.dtype());
  a.check(!bias.defined() || (bias.dim() == 1 && bias.sym_size(0) == x2.sym_size(1)),
          "bias needs an element for each column of x2");
  return ranks;
}

ScalarType matmul_output_dtype(Arguments<kAllGatherBaseMm, kMmReduceScatterBase> a) {
  In x1 = a.tensor("self");
  In right = a.tensor("x2_scale");
  if (!right.defined()) {
    a.check(a.dtype("output_dtype", x1.scalar_type()) == x1.scalar_type(),
            "output_dtype applies only with x2_scale");
    return x1.scalar_type();
  }
  a.check(a.text("comm_mode") == "aiv" || chip().is_950,
          "a quantized matmul needs comm_mode='aiv'");
  In left = a.tensor("x1_scale");
  a.check(
      !left.defined() || (left.scalar_type() == at::kFloat && left.sym_numel() == x1.sym_size(0)),
      "x1_scale needs a float32 for each row");
  const bool packed = right.scalar_type() == at::kLong;
  a.check((packed || right.scalar_type() == at::kFloat) &&
              right.sym_numel() == a.tensor("x2").sym_size(1),
          "x2_scale needs a float32 or an int64 for each column");
  const ScalarType dtype = a.dtype("output_dtype", at::kBFloat16);
  a.check(dtype == at::kHalf || dtype == at::kBFloat16, "output_dtype must be float16 or bfloat16");
  return packed ? at::kHalf : dtype;
}

// Whether the call must be decomposed. The entries for aiv mode and for quantized operands have no
// public signature, and before the Ascend 950 the public entries cannot add a bias.
bool needs_decomposition(Arguments<kAllGatherBaseMm, kMmReduceScatterBase> a) {
  return a.text("comm_mode") == "aiv" || a.given("x2_scale") || (a.given("bias") && !chip().is_950);
}

Tensor decomposed_matmul(ShardedMatmulArguments a, In rows, In row_scales, ScalarType dtype) {
  In x2 = a.tensor("x2");
  In bias = a.tensor("bias");
  Tensor scale = a.tensor("x2_scale");
  if (!scale.defined() && !bias.defined()) return rows.mm(x2);
  if (!scale.defined() && bias.scalar_type() == dtype) return bias.addmm(rows, x2);
  Tensor y = rows.to(at::kFloat).mm(x2.to(at::kFloat));
  if (bias.defined()) y.add_(bias);
  if (!scale.defined()) return y.to(dtype);
  scale = scale.flatten().contiguous();
  if (scale.scalar_type() == at::kLong)  // the low 32 bits hold the top 19 bits of a float32
    scale =
        scale.view(at::kInt).slice(0, 0, std::nullopt, 2).bitwise_and(-(1 << 13)).view(at::kFloat);
  if (row_scales.defined()) y.mul_(row_scales.reshape({-1, 1}));
  return y.mul_(scale).to(dtype);
}

Results all_gather_mm(Arguments<kAllGatherBaseMm> a) {
  const int64_t ranks = check_matmul(a);
  const ScalarType dtype = matmul_output_dtype(a);
  In x = a.tensor("self");
  const bool returns_gathered = a.flag("gather_output");
  if (needs_decomposition(a) && !a.is_meta()) {
    a.refuse_unread();
    const Tensor all = all_gather(a, x);
    In local_scale = a.tensor("x1_scale");
    const Tensor scales =
        local_scale.defined() ? all_gather(a, local_scale.reshape({-1, 1})) : local_scale;
    return {decomposed_matmul(a, all, scales, dtype),
            returns_gathered ? all : a.no_result(x.scalar_type())};
  }
  const SymInt rows = x.sym_size(0) * ranks;
  const Tensor y = a.result({rows, a.tensor("x2").sym_size(1)}, dtype);
  const Tensor all = returns_gathered ? a.result(with_size(x, 0, rows), x.scalar_type())
                                      : a.no_result(x.scalar_type());
  a.launch(aclnn::AllGatherMatmul, x, as_dense_weight(a.tensor("x2")), a.tensor("bias"),
           a.text("hcom"), a.integer("gather_index"), a.integer("comm_turn"), kStopOnFailure, y,
           all);
  return {y, all};
}

Results mm_reduce_scatter(Arguments<kMmReduceScatterBase> a) {
  const int64_t ranks = check_matmul(a);
  const ScalarType dtype = matmul_output_dtype(a);
  In x = a.tensor("self");
  a.check(x.sym_size(0) % ranks == 0, "world_size must divide the ", x.sym_size(0), " rows");
  if (needs_decomposition(a) && !a.is_meta()) {
    a.refuse_unread();
    const Tensor parts = all_to_all(a, decomposed_matmul(a, x, a.tensor("x1_scale"), dtype));
    return {parts.unflatten(0, {ranks, x.size(0) / ranks}).sum(0)};
  }
  const Tensor y = a.result({x.sym_size(0) / ranks, a.tensor("x2").sym_size(1)}, dtype);
  a.launch(aclnn::MatmulReduceScatter, x, as_dense_weight(a.tensor("x2")), a.tensor("bias"),
           a.text("hcom"), a.text("reduce_op"), a.integer("comm_turn"), kStopOnFailure, y);
  return {y};
}

void check_axes(Arguments<kMatmulAllToAll, kAllToAllMatmul> a, IntArrayRef only) {
  const at::OptionalIntArrayRef axes = a.integers("all2all_axes");
  a.check(!axes || axes->empty() || *axes == only, "all2all_axes can only be ", only);
}

Results matmul_all_to_all(Arguments<kMatmulAllToAll> a) {
  const int64_t ranks = check_matmul(a);
  check_axes(a, {-1, -2});
  In x = a.tensor("x1");
  const SymInt columns = a.tensor("x2").sym_size(1);
  a.check(columns % ranks == 0, "world_size must divide the ", columns, " columns of x2");
  if (a.is_meta()) return {a.result({x.sym_size(0) * ranks, columns / ranks}, x.scalar_type())};
  const Tensor y = decomposed_matmul(a, x, {}, x.scalar_type());
  return {all_to_all(a, y.unflatten(1, {ranks, y.size(1) / ranks}).transpose(0, 1).flatten(0, 1))};
}

Results all_to_all_matmul(Arguments<kAllToAllMatmul> a) {
  const int64_t ranks = check_matmul(a, /*k_is_sharded=*/true);
  check_axes(a, {-2, -1});
  In x = a.tensor("x1");
  a.check(x.sym_size(0) % ranks == 0, "world_size must divide the ", x.sym_size(0), " rows");
  const SymInt rows = x.sym_size(0) / ranks;
  const Tensor exchanged = a.result({rows, x.sym_size(1) * ranks}, x.scalar_type());
  const Tensor returned = a.flag("all2all_out_flag") ? exchanged : Tensor();
  if (a.is_meta()) return {a.result({rows, a.tensor("x2").sym_size(1)}, x.scalar_type()), returned};
  exchanged.unflatten(1, {ranks, x.size(1)})
      .copy_(all_to_all(a, x).unflatten(0, {ranks, exchanged.size(0)}).transpose(0, 1));
  return {decomposed_matmul(a, exchanged, {}, x.scalar_type()), returned};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kMmAllReduceBase, mm_all_reduce>(library);
  define_operator<kAllGatherBaseMm, all_gather_mm>(library);
  define_operator<kMmReduceScatterBase, mm_reduce_scatter>(library);
  define_operator<kMatmulAllToAll, matmul_all_to_all>(library);
  define_operator<kAllToAllMatmul, all_to_all_matmul>(library);
}

}  // namespace npu
