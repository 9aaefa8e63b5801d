// Quantization with a scale for each block of elements. In the microscaling (MX) formats the scales
// are powers of two. Each operator calls the oldest entry that takes its arguments.
#include "abi/aclnn/quant.h"

#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/quant/dynamic_quant_schemas.h"

namespace npu {
namespace {

// The scales of each pair of blocks are adjacent, in a new last dimension of size 2.
Shape mx_scale_shape(In x, int64_t axis, int64_t block) {
  Shape shape = with_size(x, axis, blocks_in(x.sym_size(axis), 2 * block));
  shape.push_back(2);
  return shape;
}

int64_t block_size(NamedArgument argument) {
  const int64_t size = argument.integer();
  argument.check(size > 0 && size <= 1024, " is ", size, ", but must be from 1 to 1024");
  return size;
}

Results mx_quant(Arguments<kDynamicMxQuant> a) {
  a.check_rank("input", 1, 7);
  In x = a.tensor("input");
  const int64_t axis = a.integer("axis");
  const int64_t block = block_size(a.arg("block_size"));
  const int64_t algorithm = a.integer("scale_alg");
  const double type_max = a.real("dst_type_max");
  const ScalarType logical_dtype = a.dtype("dst_type", kFloat4E2M1);
  const Tensor y = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor scales = a.result(mx_scale_shape(x, axis, block), at::kByte);
  const auto run = [&](auto& entry, auto... bounds) {
    a.launch(entry, x, axis, a.text("round_mode"), acl_dtype(logical_dtype), block, algorithm,
             bounds..., reinterpreted(y, logical_dtype), reinterpreted(scales, kE8M0));
  };
  if (const double lower_bound = a.real("max_low_bound"); lower_bound != 0) {
    run(aclnn::DynamicMxQuantV3, type_max, lower_bound);
  } else if (type_max != 0 || algorithm == 2) {
    run(aclnn::DynamicMxQuantV2, type_max);
  } else {
    run(aclnn::DynamicMxQuant);
  }
  return {y, scales};
}

constexpr Schema kGroupedDynamicMxQuant(R"(
    npu_grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, str round_mode="rint",
        int dst_type=23, int blocksize=32, int? scale_alg=0, float? dst_type_max=0.0)
        -> (Tensor, Tensor))");

Results grouped_mx_quant(Arguments<kGroupedDynamicMxQuant> a) {
  a.check_rank("x", 2, 2);
  a.check_rank("group_index", 1, 1);
  In x = a.tensor("x");
  In ends = a.tensor("group_index");
  const int64_t block = block_size(a.arg("blocksize"));
  const int64_t algorithm = a.integer("scale_alg");
  const double type_max = a.real("dst_type_max");
  const ScalarType logical_dtype = a.dtype("dst_type", at::kFloat8_e5m2);
  const Tensor y = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor scales =
      a.result({x.sym_size(0) / (2 * block) + ends.sym_size(0), x.sym_size(1), 2}, at::kByte);
  const auto run = [&](auto& entry, auto... options) {
    a.launch(entry, x, ends, a.text("round_mode"), acl_dtype(logical_dtype), block, options...,
             reinterpreted(y, logical_dtype), reinterpreted(scales, kE8M0));
  };
  if (algorithm != 0 || type_max != 0 || !c10::isFloat8Type(logical_dtype)) {
    run(aclnn::GroupedDynamicMxQuantV2, algorithm, type_max);
  } else {
    run(aclnn::GroupedDynamicMxQuant);
  }
  return {y, scales};
}

constexpr Schema kDynamicDualLevelMxQuant(R"(
    npu_dynamic_dual_level_mx_quant(Tensor input, *, Tensor? smooth_scale=None,
        str round_mode="rint") -> (Tensor, Tensor, Tensor))");

Results dual_level_mx_quant(Arguments<kDynamicDualLevelMxQuant> a) {
  constexpr int64_t kOuterBlock = 512;
  constexpr int64_t kInnerBlock = 32;
  a.check_rank("input", 1, 7);
  In x = a.tensor("input");
  const Tensor y = a.quantized_result(x.sym_sizes(), kFloat4E2M1);
  const Tensor outer =
      a.result(with_size(x, -1, blocks_in(x.sym_size(-1), kOuterBlock)), at::kFloat);
  const Tensor inner = a.result(mx_scale_shape(x, -1, kInnerBlock), at::kByte);
  a.launch(aclnn::DynamicDualLevelMxQuant, x, a.tensor("smooth_scale"), a.text("round_mode"),
           kOuterBlock, kInnerBlock, reinterpreted(y, kFloat4E2M1), outer,
           reinterpreted(inner, kE8M0));
  return {y, outer, inner};
}

constexpr Schema kDynamicBlockQuant(R"(
    npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, str round_mode="rint", int dst_type=1,
        int row_block_size=1, int col_block_size=128, float dst_type_max=0.0)
        -> (Tensor y, Tensor scale))");

constexpr Schema kGroupedDynamicBlockQuant(R"(
    npu_grouped_dynamic_block_quant(Tensor x, Tensor group_list, *, float min_scale=0.0,
        str round_mode="rint", int dst_type=291, int row_block_size=1, int col_block_size=128,
        int group_list_type=0, float dst_type_max=0.0) -> (Tensor, Tensor))");

Results block_quant(Arguments<kDynamicBlockQuant, kGroupedDynamicBlockQuant> a) {
  a.check_rank("x", 2, 3);
  a.check_rank("group_list", 1, 1);
  In x = a.tensor("x");
  In ends = a.tensor("group_list");
  const int64_t rows = block_size(a.arg("row_block_size"));
  const int64_t columns = block_size(a.arg("col_block_size"));
  const double lower_bound = a.real("min_scale");
  const double type_max = a.real("dst_type_max");
  const std::string_view rounding = a.text("round_mode");
  const ScalarType logical_dtype = a.dtype("dst_type", at::kChar);
  const SymInt height = x.sym_size(-2);
  Shape tiles =
      with_size(x, -2, ends.defined() ? height / rows + ends.sym_size(0) : blocks_in(height, rows));
  tiles.back() = blocks_in(tiles.back(), columns);
  const Tensor y = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor scales = a.result(tiles, at::kFloat);
  const auto whole = [&](auto& entry, auto... bound) {
    a.launch(entry, x, lower_bound, rounding, acl_dtype(logical_dtype), rows, columns, bound...,
             reinterpreted(y, logical_dtype), scales);
  };
  const auto grouped = [&](auto& entry, auto... bound) {
    a.launch(entry, x, ends, lower_bound, rounding, acl_dtype(logical_dtype), rows, columns,
             a.integer("group_list_type"), bound..., reinterpreted(y, logical_dtype), scales);
  };
  if (ends.defined()) {
    type_max != 0 ? grouped(aclnn::GroupedDynamicBlockQuantV2, type_max)
                  : grouped(aclnn::GroupedDynamicBlockQuant);
  } else {
    type_max != 0 ? whole(aclnn::DynamicBlockQuantV2, type_max) : whole(aclnn::DynamicBlockQuant);
  }
  return {y, scales};
}

constexpr Schema kRotateQuant(R"(
    npu_rotate_quant(Tensor x, Tensor rotation, *, Tensor? alpha=None, int? dst_dtype=None,
        int? axis=-1, str? round_mode="rint", int? scale_alg=0, float? dst_type_max=0.0,
        bool? transpose_y=False) -> (Tensor, Tensor))");

Results rotate_quant(Arguments<kRotateQuant> a) {
  a.check_rank("x", 1, 7);
  In x = a.tensor("x");
  const int64_t axis = a.integer("axis", -1);
  const ScalarType logical_dtype = a.dtype("dst_dtype", at::kChar);
  const Tensor y = a.quantized_result(x.sym_sizes(), logical_dtype);
  const Tensor scales = logical_dtype == at::kChar || logical_dtype == kInt4
                            ? a.result(without_dim(x, -1), at::kFloat)
                            : a.result(mx_scale_shape(x, axis, 32), kE8M0);
  // The A2 accepts the other modes for integers, but always rounds ties to even.
  a.check(logical_dtype == kFloat4E2M1 || a.text("round_mode", "rint") == "rint",
          "round_mode must be \"rint\" unless the result is float4_e2m1");
  a.launch(aclnn::RotateQuant, x, a.tensor("rotation"), a.tensor("alpha"), axis,
           a.text("round_mode", "rint"), a.integer("scale_alg"), a.real("dst_type_max"),
           a.flag("transpose_y"), logical_dtype == kInt4 ? y : reinterpreted(y, logical_dtype),
           scales);
  // CANN writes no scales for rows without elements.
  if (!a.is_meta() && x.numel() == 0 && scales.numel() > 0) scales.zero_();
  return {y, scales};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kDynamicMxQuant, mx_quant>(library);
  define_operator<kGroupedDynamicMxQuant, grouped_mx_quant>(library);
  define_operator<kDynamicDualLevelMxQuant, dual_level_mx_quant>(library);
  define_operator<kDynamicBlockQuant, block_quant>(library);
  define_operator<kGroupedDynamicBlockQuant, block_quant>(library);
  define_operator<kRotateQuant, rotate_quant>(library);
}

}  // namespace npu
