// Matmuls with quantized or permuted operands, and the packing of their scales and weights.
#include "abi/aclnn/matmul.h"

#include <ATen/ExpandUtils.h>

#include "csrc/core/system.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/settings.h"
#include "csrc/ops/matmul/dense_matrices.h"
#include "csrc/ops/matmul/quant_matmul_schema.h"

namespace npu {
namespace {

constexpr std::nullopt_t kAbsent = std::nullopt;

// An operand and the logical dtype of its elements.
struct MatmulOperand {
  // An int32 packs eight int4, and a float32 packs eight float4.
  explicit MatmulOperand(NamedArgument argument,
                         std::optional<NamedArgument> named_dtype = std::nullopt)
      : name(argument.name()), tensor(argument.check_rank(2, 6)), dtype(logical_dtype_of(tensor)) {
    if (named_dtype) dtype = named_dtype->dtype(dtype);
    dtype = dtype == at::kInt ? kInt4 : dtype == at::kFloat ? kFloat4E2M1 : dtype;
  }

  SymInt size(int64_t dim) const { return unpacked_size(tensor, dim, dtype); }
  c10::SymIntArrayRef batch() const { return tensor.sym_sizes().slice(0, tensor.dim() - 2); }

  std::string_view name;
  In tensor;
  ScalarType dtype;
};

Shape quant_matmul_shape(OperatorCall a, const MatmulOperand& left, const MatmulOperand& right) {
  a.check(left.size(-1) == right.size(-2), "the rows of ", left.name, " hold ", left.size(-1),
          " numbers, but the columns of ", right.name, " hold ", right.size(-2));
  Shape shape = at::infer_size_symdimvector(left.batch(), right.batch());
  shape.append({left.size(-2), right.size(-1)});
  return shape;
}

constexpr Schema kAddQuantMatmulInPlace(R"(
    npu_add_quant_matmul_(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, *,
        Tensor? x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None,
        int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor(a!))");

constexpr Schema kAddQuantMatmul(R"(
    npu_add_quant_matmul(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, *,
        Tensor? x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None,
        int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor)");

constexpr Schema kTransposeQuantBatchmatmul(R"(
    npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None,
        Tensor? x1_scale=None, Tensor? x2_scale=None, int[]? group_sizes=None, int[]? perm_x1=None,
        int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1, int? x1_dtype=None,
        int? x2_dtype=None) -> Tensor)");

using GroupSizeArguments =
    Arguments<kQuantMatmul, kAddQuantMatmulInPlace, kAddQuantMatmul, kTransposeQuantBatchmatmul>;

// CANN takes the block sizes along M, N and K packed into one integer. Those of MX scales are
// fixed, but not every entry can infer them.
int64_t group_size(GroupSizeArguments a, In scale) {
  constexpr std::array<int64_t, 3> kMxBlock{1, 1, 32};
  IntArrayRef sizes = a.integers("group_sizes").value_or(IntArrayRef());
  if (sizes.empty() && scale.defined() && scale.scalar_type() == kE8M0) sizes = kMxBlock;
  int64_t packed = 0;
  for (const int64_t size : sizes) {
    a.check(sizes.size() == 3 && size >= 0 && size <= 0xffff,
            "group_sizes needs three sizes from 0 to 65535, but is ", sizes);
    packed = packed << 16 | size;
  }
  return packed;
}

// Tries the entry for FRACTAL_NZ weights first. If that refuses, the launch unpacks the weight for
// the plain entry.
template <class Entry, class... Parameters>
void launch_matmul(OperatorCall a, In weight, Entry& for_fractal, Entry& plain,
                   const Parameters&... arguments) {
  const bool launched = !a.is_meta() && is_whole_fractal(weight) &&
                        try_launch<Launch::kExactly>(for_fractal, arguments...);
  if (!launched) a.launch(plain, arguments...);
}

// Packs a scale and an offset into the 64-bit form that the cube unit applies to its outputs.
Tensor packed_scale(OperatorCall a, In scale, In offset, int64_t round_mode = 0) {
  const bool widens = scale.dim() == 1 && offset.defined() && offset.dim() > 0;
  Tensor words = a.result(
      widens ? Shape{scale.sym_size(0).max(offset.sym_size(-1))} : shape_of(scale), at::kLong);
  if (a.is_meta()) return words;
  round_mode == 0
      ? launch<Launch::kExactly>(aclnn::TransQuantParamV2, scale, offset, words)
      : launch<Launch::kExactly>(aclnn::TransQuantParamV3, scale, offset, round_mode, words);
  return words;
}

constexpr Schema kTransQuantParam(R"(
    npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor)");

Results trans_quant_param(Arguments<kTransQuantParam> a) {
  return {packed_scale(a, a.tensor("scale"), a.tensor("offset"), a.integer("round_mode"))};
}

// CANN reads block scales in the memory order of their operand.
void check_same_order(NamedArgument argument, NamedArgument scale_argument, bool mx) {
  In operand = argument.tensor();
  In scale = scale_argument.tensor();
  const int64_t dim = scale.dim() - (mx ? 3 : 2);
  if (dim < 0 || scale.size(dim) == 1 || scale.size(dim + 1) == 1) return;
  argument.check((scale.stride(dim) < scale.stride(dim + 1)) == is_transposed(operand), " and ",
                 scale_argument.name(), " must both be transposed, or neither");
}

Results quant_matmul(Arguments<kQuantMatmul> a) {
  const ScalarType logical_dtype = a.dtype("output_dtype", at::kChar);
  const MatmulOperand left(a.arg("x1"), a.arg("x1_dtype"));
  const MatmulOperand right(a.arg("x2"), a.arg("x2_dtype"));
  const Tensor out = a.result(quant_matmul_shape(a, left, right), storage_dtype_of(logical_dtype));
  Tensor x1_scale = a.typed("pertoken_scale");
  In offset = a.tensor("offset");
  Tensor scale = a.typed("scale");
  const bool stays_float =
      logical_dtype == at::kInt ||
      (logical_dtype == at::kBFloat16 && (left.dtype == at::kChar || left.dtype == kInt4));
  if (scale.scalar_type() == at::kFloat && !x1_scale.defined() && !stays_float) {
    scale = packed_scale(a, scale, offset);
  }
  if (!a.is_meta() && x1_scale.defined() && !offset.defined()) {
    check_same_order(a.arg("x1"), a.arg("pertoken_scale"), scale.scalar_type() == kE8M0);
    check_same_order(a.arg("x2"), a.arg("scale"), scale.scalar_type() == kE8M0);
  }
  const bool offsets_output = left.dtype == at::kChar && right.dtype == kInt4;
  // With such operands, CANN needs both scales to have the same rank.
  if (offsets_output && !a.is_meta() && x1_scale.defined())
    x1_scale = scale.dim() == 1 ? x1_scale.flatten() : x1_scale.reshape({-1, 1});
  launch_matmul(a, a.tensor("x2"), aclnn::QuantMatmulWeightNz, aclnn::QuantMatmulV5, a.typed("x1"),
                a.typed("x2"), x1_scale, scale, a.tensor("y_scale"), kAbsent,
                offsets_output ? Tensor() : offset, offsets_output ? offset : Tensor(),
                a.tensor("bias"), false, false, group_size(a, scale),
                reinterpreted(out, logical_dtype));
  return {out};
}

constexpr Schema kQuantMatmulGelu(R"(
    npu_quant_matmul_gelu(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *,
        Tensor? bias=None, str? approximate='gelu_erf') -> Tensor)");

Results quant_matmul_gelu(Arguments<kQuantMatmulGelu> a) {
  In scale = a.tensor("x2_scale");
  In bias = a.tensor("bias");
  const bool bfloat = scale.scalar_type() == at::kBFloat16 ||
                      (bias.defined() && bias.scalar_type() == at::kBFloat16);
  const MatmulOperand left(a.arg("x1"));
  const MatmulOperand right(a.arg("x2"));
  const Tensor out =
      a.result(quant_matmul_shape(a, left, right), bfloat ? at::kBFloat16 : at::kHalf);
  a.choice("approximate", {"gelu_erf", "gelu_tanh"});
  launch_matmul(a, a.tensor("x2"), aclnn::FusedQuantMatmulWeightNz, aclnn::FusedQuantMatmul,
                reinterpreted(left.tensor), reinterpreted(right.tensor), a.tensor("x1_scale"),
                scale, kAbsent, kAbsent, kAbsent, kAbsent, bias, kAbsent,
                a.text("approximate", "gelu_erf"), int64_t{0}, out);
  return {out};
}

constexpr Schema kQuantMatmulReduceSum(R"(
    npu_quant_matmul_reduce_sum(Tensor x1, Tensor x2, *, Tensor? x1_scale=None,
        Tensor? x2_scale=None) -> Tensor)");

Results quant_matmul_reduce_sum(Arguments<kQuantMatmulReduceSum> a) {
  a.check_rank("x1", 3, 3);
  a.check_rank("x2", 3, 3);
  In x1 = a.tensor("x1");
  In x2 = a.tensor("x2");
  const Tensor out = a.result({x1.sym_size(1), x2.sym_size(2)}, at::kBFloat16);
  const bool ready = a.is_meta() || x2.numel() == 0 || (is_whole_fractal(x2) && x2.is_contiguous());
  a.launch(aclnn::QuantMatmulReduceSumWeightNz, x1, ready ? x2 : to_fractal(x2),
           a.tensor("x1_scale"), a.tensor("x2_scale"), kAbsent, kAbsent, kAbsent, kAbsent, kAbsent,
           false, false, 0, IntArrayRef({0}), false, out);
  return {out};
}

void accumulate_matmul(Arguments<kAddQuantMatmulInPlace, kAddQuantMatmul> a, In sum) {
  a.launch(aclnn::QuantBatchMatmulInplaceAdd, a.typed("x1"), a.typed("x2"), a.typed("x1_scale"),
           a.typed("x2_scale"), sum, false, false, group_size(a, a.typed("x2_scale")));
}

Results add_quant_matmul_in_place(Arguments<kAddQuantMatmulInPlace> a) {
  accumulate_matmul(a, a.tensor("self"));
  return {};
}

Results add_quant_matmul(Arguments<kAddQuantMatmul> a) {
  const Tensor sum = a.result_like(a.tensor("self"));
  if (!a.is_meta()) sum.copy_(a.tensor("self"));
  accumulate_matmul(a, sum);
  return {sum};
}

constexpr Schema kWeightQuantBatchmatmul(R"(
    npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale,
        Tensor? antiquant_offset=None, Tensor? quant_scale=None, Tensor? quant_offset=None,
        Tensor? bias=None, int antiquant_group_size=0, int inner_precise=0, int? weight_dtype=None)
        -> Tensor)");

// These entries make no contiguous copies. A matrix that CANN would take for transposed, because a
// dimension has size 1, gets strides that leave no doubt.
Tensor dense_operand(In matrix, bool may_be_transposed) {
  return may_be_transposed && is_transposed(matrix) && !matrix.is_contiguous()
             ? column_major(matrix)
             : row_major(matrix);
}

// CANN reads the scale and the offset in the memory order of the weight, whatever their strides.
Tensor in_order_of(In weight, In values) {
  if (!values.defined()) return values;
  return values.dim() == 2 && is_transposed(weight) ? column_major(values) : row_major(values);
}

Results weight_quant_matmul(Arguments<kWeightQuantBatchmatmul> a) {
  In x = a.tensor("x");
  In offset = a.tensor("quant_offset");
  Tensor scale = a.tensor("quant_scale");
  const MatmulOperand left(a.arg("x"));
  const MatmulOperand right(a.arg("weight"), a.arg("weight_dtype"));
  const Tensor y =
      a.result(quant_matmul_shape(a, left, right), scale.defined() ? at::kChar : x.scalar_type());
  if (scale.defined() && scale.scalar_type() == at::kFloat) scale = packed_scale(a, scale, offset);
  const auto group = c10::checked_convert<int32_t>(a.integer("antiquant_group_size"), "int32");
  const auto precision = c10::checked_convert<int32_t>(a.integer("inner_precise"), "int32");
  a.accept({"antiquant_scale", "antiquant_offset", "bias"});
  a.refuse_unread();
  if (a.is_meta()) return {y};

  const Tensor rows = dense_operand(x, /*may_be_transposed=*/!chip().is_950);
  Tensor weight = a.typed("weight");
  // A packed or fractal weight cannot be rearranged like a plain matrix.
  if (packing_factor(right.dtype) == 1 && !is_fractal(weight))
    weight = reinterpreted(dense_operand(right.tensor, /*may_be_transposed=*/true), right.dtype);
  Tensor weight_scale = in_order_of(weight, a.tensor("antiquant_scale"));
  if (weight_scale.scalar_type() == at::kByte) weight_scale = reinterpreted(weight_scale, kE8M0);
  const Tensor weight_offset = in_order_of(weight, a.tensor("antiquant_offset"));
  if (precision != 0) {
    a.launch(aclnn::WeightQuantBatchMatmulV3, rows, weight, weight_scale, weight_offset, scale,
             offset, a.tensor("bias"), group, precision, y);
  } else {
    launch_matmul(a, right.tensor, aclnn::WeightQuantBatchMatmulNz, aclnn::WeightQuantBatchMatmulV2,
                  rows, weight, weight_scale, weight_offset, scale, offset, a.tensor("bias"), group,
                  y);
  }
  return {y};
}

// Encodes CPU values as 4-bit codes. Integers from 8 to 15 are taken to be codes already.
Tensor half_byte_codes(OperatorCall a, In values) {
  if (!values.is_floating_point()) {
    a.check(values.min().item<int>() >= -8 && values.max().item<int>() <= 15,
            "weight has values that do not fit in int4");
    return values.to(at::kByte).bitwise_and_(15);
  }
  const Tensor float4_values = at::tensor({0.F, 0.5F, 1.F, 1.5F, 2.F, 3.F, 4.F, 6.F});
  const Tensor magnitudes = values.abs();
  const Tensor steps = at::bucketize(magnitudes, float4_values).clamp_max_(7);
  a.check(float4_values.take(steps).equal(magnitudes), "weight has values that float4_e2m1 lacks");
  return steps.to(at::kByte).add_(values.signbit(), 8);
}

constexpr Schema kConvertWeightToInt4pack(R"(
    npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor)");

// Weights are packed only once, so this runs on the CPU. The output has the plain format.
Results pack_weight(Arguments<kConvertWeightToInt4pack> a) {
  a.check_rank("weight", 2, 3);
  In weight = a.tensor("weight");
  a.accept({"inner_k_tiles"});  // documented as unused
  a.check(weight.scalar_type() == at::kInt || weight.scalar_type() == at::kFloat, "weight is ",
          weight.dtype(), ", but must be int32 or float32");
  a.check(weight.sym_size(-1) % 8 == 0, "the last size of weight must be a multiple of 8, but is ",
          weight.sym_size(-1));
  const Tensor packed =
      a.result(with_size(weight, -1, weight.sym_size(-1) / 8), weight.scalar_type());
  if (a.is_meta() || packed.numel() == 0) return {packed};
  const Tensor pairs = half_byte_codes(a, weight.cpu().contiguous()).view({-1, 2});
  const Tensor bytes = pairs.select(1, 0).add(pairs.select(1, 1), 16);
  return {packed.copy_(bytes.view(packed.scalar_type()).view(packed.sizes()))};
}

constexpr std::array<int64_t, 3> kBatchFirst{0, 1, 2};
constexpr std::array<int64_t, 3> kRowsFirst{1, 0, 2};

constexpr Schema kTransposeBatchmatmul(R"(
    npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None,
        int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1)
        -> Tensor)");

// The arguments that the matmuls with permuted operands share.
struct PermutedMatmul {
  PermutedMatmul(Arguments<kTransposeBatchmatmul, kTransposeQuantBatchmatmul> a,
                 IntArrayRef usual_left)
      : left(order(a.arg("perm_x1"), usual_left)),
        right(order(a.arg("perm_x2"), kBatchFirst)),
        result(order(a.arg("perm_y"), kRowsFirst)),
        parts(c10::checked_convert<int32_t>(a.integer("batch_split_factor", 1), "int32")) {
    a.check_rank("x1|input", 3, 3);
    a.check_rank("x2|weight", 3, 3);
    const SymInt batch = a.tensor("x1|input").sym_size(left[0]);
    const SymInt rows = a.tensor("x1|input").sym_size(left[1]);
    const SymInt columns = a.tensor("x2|weight").sym_size(right[2]);
    shape = parts > 1          ? Shape{SymInt(parts), rows, batch * columns / parts}
            : a.given("scale") ? Shape{rows, SymInt(1), batch * columns}
                               : Shape{rows, batch, columns};
  }

  static IntArrayRef order(NamedArgument argument, IntArrayRef usual) {
    const IntArrayRef dims = argument.integers().value_or(usual);
    argument.check(std::ranges::is_permutation(dims, kBatchFirst),
                   " should be an order of 0, 1 and 2, but is ", dims);
    return dims;
  }

  IntArrayRef left, right, result;
  int32_t parts;
  Shape shape;
};

Results transpose_matmul(Arguments<kTransposeBatchmatmul> a) {
  const PermutedMatmul p(a, kBatchFirst);
  In x = a.tensor("input");
  In weight = a.tensor("weight");
  const Tensor y = a.result(p.shape, a.given("scale") ? at::kChar : x.scalar_type());
  const int8_t math_type = a.is_meta() ? int8_t{0} : matmul_setting.math_type();
  launch_matmul(a, weight, aclnn::TransposeBatchMatMulWeightNz, aclnn::TransposeBatchMatMul, x,
                weight, a.tensor("bias"), a.tensor("scale"), p.left, p.right, p.result, math_type,
                p.parts, y);
  return {y};
}

Results transpose_quant_matmul(Arguments<kTransposeQuantBatchmatmul> a) {
  const PermutedMatmul p(a, kRowsFirst);
  const ScalarType logical_dtype = a.dtype("dtype", at::kHalf);
  const Tensor y = a.result(p.shape, storage_dtype_of(logical_dtype));
  launch_matmul(a, a.tensor("x2"), aclnn::TransposeQuantBatchMatMulWeightNz,
                aclnn::TransposeQuantBatchMatMul, a.typed("x1"), a.typed("x2"), a.tensor("bias"),
                a.tensor("x1_scale"), a.tensor("x2_scale"), int32_t{acl_dtype(logical_dtype)},
                group_size(a, a.tensor("x2_scale")), p.left, p.right, p.result, p.parts,
                reinterpreted(y, logical_dtype));
  return {y};
}

}  // namespace

NPU_OPERATORS {
  define_operator<kQuantMatmul, quant_matmul>(library);
  define_operator<kTransQuantParam, trans_quant_param>(library);
  define_operator<kQuantMatmulGelu, quant_matmul_gelu>(library);
  define_operator<kQuantMatmulReduceSum, quant_matmul_reduce_sum>(library);
  define_operator<kAddQuantMatmulInPlace, add_quant_matmul_in_place>(library, {.writes = {"self"}});
  define_operator<kAddQuantMatmul, add_quant_matmul>(library);
  define_operator<kWeightQuantBatchmatmul, weight_quant_matmul>(library);
  define_operator<kConvertWeightToInt4pack, pack_weight>(library);
  define_operator<kTransposeBatchmatmul, transpose_matmul>(library);
  define_operator<kTransposeQuantBatchmatmul, transpose_quant_matmul>(library);
}

}  // namespace npu
