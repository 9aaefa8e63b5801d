// Matrix products of quantized operands, and the packing of their scales and weights.
#include "abi/aclnn/matmul.h"

#include <ATen/ExpandUtils.h>

#include "csrc/dispatch/custom/operator.h"
#include "csrc/launch/fractal.h"
#include "csrc/launch/settings.h"

namespace npu {
namespace {

constexpr std::nullopt_t kAbsent = std::nullopt;

// What the numbers of a factor are. An int32 holds eight int4, and a float32 eight float4.
ScalarType numbers_in(Arguments& a, const std::string& name) {
  const ScalarType label = a.dtype(name + "_dtype", label_of(a.tensor(name)));
  return label == at::kInt ? kInt4 : label == at::kFloat ? kFloat4E2M1 : label;
}

Shape product_shape(Arguments& a, const std::string& left, const std::string& right) {
  a.check_rank(left, 2, 6);
  a.check_rank(right, 2, 6);
  const auto size = [&](const std::string& name, int64_t dim) {
    return unpacked_size(a.tensor(name), dim, numbers_in(a, name));
  };
  const auto batch = [&](const std::string& name) {
    return a.tensor(name).sym_sizes().slice(0, a.tensor(name).dim() - 2);
  };
  a.check(size(left, -1) == size(right, -2), "the rows of ", left, " hold ", size(left, -1),
          " numbers, but the columns of ", right, " hold ", size(right, -2));
  Shape shape = at::infer_size_symdimvector(batch(left), batch(right));
  shape.append({size(left, -2), size(right, -1)});
  return shape;
}

// CANN packs the sizes of a block along M, N and K into one number.
int64_t group_size(Arguments& a) {
  const IntArrayRef sizes = a.integers("group_sizes").value_or(IntArrayRef());
  int64_t packed = 0;
  for (const int64_t size : sizes) {
    a.check(sizes.size() == 3 && size >= 0 && size <= 0xffff,
            "group_sizes needs three sizes from 0 to 65535, but is ", sizes);
    packed = packed << 16 | size;
  }
  return packed;
}

// A fractal weight that the entry for that format does not take is unpacked for the plain one.
template <class Entry, class... Parameters>
void launch_product(Arguments& a, In weight, Entry& for_fractal, Entry& plain,
                    const Parameters&... arguments) {
  const bool launched = !a.is_meta() && is_whole_fractal(weight) &&
                        try_launch<Launch::kExactly>(for_fractal, arguments...);
  if (!launched) a.launch(plain, arguments...);
}

// The form in which the cube unit applies a scale and an offset as it stores its sums.
Tensor packed_scale(Arguments& a, In scale, In offset, int64_t round_mode = 0) {
  const bool widens = scale.dim() == 1 && offset.defined() && offset.dim() > 0;
  Tensor words = a.result(
      widens ? Shape{scale.sym_size(0).max(offset.sym_size(-1))} : shape_of(scale), at::kLong);
  if (a.is_meta()) return words;
  round_mode == 0
      ? launch<Launch::kExactly>(aclnn::TransQuantParamV2, scale, offset, words)
      : launch<Launch::kExactly>(aclnn::TransQuantParamV3, scale, offset, round_mode, words);
  return words;
}

Results trans_quant_param(Arguments& a) {
  return {packed_scale(a, a.tensor("scale"), a.tensor("offset"), a.integer("round_mode"))};
}

// CANN reads the scales of blocks in the order in which their operand lies in memory.
void check_same_order(Arguments& a, std::string_view name, std::string_view scale_name, bool mx) {
  In operand = a.tensor(name);
  In scale = a.tensor(scale_name);
  const int64_t dim = scale.dim() - (mx ? 3 : 2);
  if (dim < 0 || scale.size(dim) == 1 || scale.size(dim + 1) == 1) return;
  a.check((scale.stride(dim) < scale.stride(dim + 1)) == is_transposed(operand), name, " and ",
          scale_name, " must both be transposed, or neither");
}

Results quant_matmul(Arguments& a) {
  const ScalarType label = a.dtype("output_dtype", at::kChar);
  const Tensor out = a.result(product_shape(a, "x1", "x2"), holder_of(label));
  const ScalarType left = numbers_in(a, "x1");
  const Tensor x1_scale = a.typed("pertoken_scale");
  In offset = a.tensor("offset");
  Tensor scale = a.typed("scale");
  const bool stays_float =
      label == at::kInt || (label == at::kBFloat16 && (left == at::kChar || left == kInt4));
  if (scale.scalar_type() == at::kFloat && !x1_scale.defined() && !stays_float) {
    scale = packed_scale(a, scale, offset);
  }
  if (!a.is_meta() && x1_scale.defined() && !offset.defined()) {
    check_same_order(a, "x1", "pertoken_scale", scale.scalar_type() == kE8M0);
    check_same_order(a, "x2", "scale", scale.scalar_type() == kE8M0);
  }
  const bool offsets_result = left == at::kChar && numbers_in(a, "x2") == kInt4;
  launch_product(a, a.tensor("x2"), aclnn::QuantMatmulWeightNz, aclnn::QuantMatmulV5, a.typed("x1"),
                 a.typed("x2"), x1_scale, scale, a.tensor("y_scale"), kAbsent,
                 offsets_result ? Tensor() : offset, offsets_result ? offset : Tensor(),
                 a.tensor("bias"), false, false, group_size(a), labelled(out, label));
  return {out};
}

Results quant_matmul_gelu(Arguments& a) {
  In scale = a.tensor("x2_scale");
  In bias = a.tensor("bias");
  const bool bfloat = scale.scalar_type() == at::kBFloat16 ||
                      (bias.defined() && bias.scalar_type() == at::kBFloat16);
  const Tensor out = a.result(product_shape(a, "x1", "x2"), bfloat ? at::kBFloat16 : at::kHalf);
  a.choice("approximate", {"gelu_erf", "gelu_tanh"});
  launch_product(a, a.tensor("x2"), aclnn::FusedQuantMatmulWeightNz, aclnn::FusedQuantMatmul,
                 a.typed("x1"), a.typed("x2"), a.tensor("x1_scale"), scale, kAbsent, kAbsent,
                 kAbsent, kAbsent, bias, kAbsent, a.text("approximate", "gelu_erf"), int64_t{0},
                 out);
  return {out};
}

Results quant_matmul_reduce_sum(Arguments& a) {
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

void add_product(Arguments& a, In sum) {
  a.launch(aclnn::QuantBatchMatmulInplaceAdd, a.typed("x1"), a.typed("x2"), a.typed("x1_scale"),
           a.typed("x2_scale"), sum, false, false, group_size(a));
}

Results add_quant_matmul_in_place(Arguments& a) {
  add_product(a, a.tensor("self"));
  return {};
}

Results add_quant_matmul(Arguments& a) {
  const Tensor sum = a.result_like(a.tensor("self"));
  if (!a.is_meta()) sum.copy_(a.tensor("self"));
  add_product(a, sum);
  return {sum};
}

Results weight_quant_matmul(Arguments& a) {
  In x = a.tensor("x");
  In offset = a.tensor("quant_offset");
  Tensor scale = a.tensor("quant_scale");
  const Tensor y =
      a.result(product_shape(a, "x", "weight"), scale.defined() ? at::kChar : x.scalar_type());
  if (scale.defined() && scale.scalar_type() == at::kFloat) scale = packed_scale(a, scale, offset);
  const auto group = c10::checked_convert<int32_t>(a.integer("antiquant_group_size"), "int32");
  const auto precision = c10::checked_convert<int32_t>(a.integer("inner_precise"), "int32");
  if (precision != 0) {
    a.launch(aclnn::WeightQuantBatchMatmulV3, x, a.typed("weight"), a.tensor("antiquant_scale"),
             a.tensor("antiquant_offset"), scale, offset, a.tensor("bias"), group, precision, y);
  } else {
    launch_product(a, a.tensor("weight"), aclnn::WeightQuantBatchMatmulNz,
                   aclnn::WeightQuantBatchMatmulV2, x, a.typed("weight"),
                   a.tensor("antiquant_scale"), a.tensor("antiquant_offset"), scale, offset,
                   a.tensor("bias"), group, y);
  }
  return {y};
}

// Of values on the host. Integers from 8 to 15 count as codes already.
Tensor half_byte_codes(Arguments& a, In values) {
  if (!values.is_floating_point()) {
    a.check(values.min().item<int>() >= -8 && values.max().item<int>() <= 15,
            "weight has values that do not fit in int4");
    return values.to(at::kByte).bitwise_and_(15);
  }
  const Tensor ladder = at::tensor({0.F, 0.5F, 1.F, 1.5F, 2.F, 3.F, 4.F, 6.F});
  const Tensor magnitudes = values.abs();
  const Tensor steps = at::bucketize(magnitudes, ladder).clamp_max_(7);
  a.check(ladder.take(steps).equal(magnitudes), "weight has values that float4_e2m1 lacks");
  return steps.to(at::kByte).add_(values.signbit(), 8);
}

// A model is packed once, so the host does it. The result has the plain format.
Results pack_weight(Arguments& a) {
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

// The arguments that the products with permuted operands share.
struct Permuted {
  Permuted(Arguments& a, IntArrayRef usual_left)
      : left(order(a, "perm_x1", usual_left)),
        right(order(a, "perm_x2", kBatchFirst)),
        result(order(a, "perm_y", kRowsFirst)),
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

  static IntArrayRef order(Arguments& a, std::string_view name, IntArrayRef usual) {
    const IntArrayRef dims = a.integers(name).value_or(usual);
    a.check(std::ranges::is_permutation(dims, kBatchFirst), name,
            " should be an order of 0, 1 and 2, but is ", dims);
    return dims;
  }

  IntArrayRef left, right, result;
  int32_t parts;
  Shape shape;
};

Results transpose_matmul(Arguments& a) {
  const Permuted p(a, kBatchFirst);
  In x = a.tensor("input");
  In weight = a.tensor("weight");
  const Tensor y = a.result(p.shape, a.given("scale") ? at::kChar : x.scalar_type());
  const int8_t math_type = a.is_meta() ? int8_t{0} : matmul_setting.math_type();
  launch_product(a, weight, aclnn::TransposeBatchMatMulWeightNz, aclnn::TransposeBatchMatMul, x,
                 weight, a.tensor("bias"), a.tensor("scale"), p.left, p.right, p.result, math_type,
                 p.parts, y);
  return {y};
}

Results transpose_quant_matmul(Arguments& a) {
  const Permuted p(a, kRowsFirst);
  const ScalarType label = a.dtype("dtype", at::kHalf);
  const Tensor y = a.result(p.shape, holder_of(label));
  launch_product(a, a.tensor("x2"), aclnn::TransposeQuantBatchMatMulWeightNz,
                 aclnn::TransposeQuantBatchMatMul, a.typed("x1"), a.typed("x2"), a.tensor("bias"),
                 a.tensor("x1_scale"), a.tensor("x2_scale"), int32_t{acl_dtype(label)},
                 group_size(a), p.left, p.right, p.result, p.parts, labelled(y, label));
  return {y};
}

}  // namespace

NPU_OPERATORS {
  define_operator(library, R"(
      npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None,
          Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None,
          int? x1_dtype=None, int? x2_dtype=None, int? pertoken_scale_dtype=None,
          int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor)",
                  quant_matmul);
  define_operator(library, R"(
      npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor)",
                  trans_quant_param);
  define_operator(library, R"(
      npu_quant_matmul_gelu(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *,
          Tensor? bias=None, str? approximate='gelu_erf') -> Tensor)",
                  quant_matmul_gelu);
  define_operator(library, R"(
      npu_quant_matmul_reduce_sum(Tensor x1, Tensor x2, *, Tensor? x1_scale=None,
          Tensor? x2_scale=None) -> Tensor)",
                  quant_matmul_reduce_sum);
  define_operator(library, R"(
      npu_add_quant_matmul_(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, *,
          Tensor? x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None,
          int? x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor(a!))",
                  add_quant_matmul_in_place, Writes{.arguments = "self", .returns = "self"});
  define_operator(library, R"(
      npu_add_quant_matmul(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, *,
          Tensor? x1_scale=None, int[]? group_sizes=None, int? x1_dtype=None,
          int? x2_dtype=None, int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor)",
                  add_quant_matmul);
  define_operator(library, R"(
      npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale,
          Tensor? antiquant_offset=None, Tensor? quant_scale=None, Tensor? quant_offset=None,
          Tensor? bias=None, int antiquant_group_size=0, int inner_precise=0,
          int? weight_dtype=None) -> Tensor)",
                  weight_quant_matmul);
  define_operator(library, R"(
      npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor)",
                  pack_weight);
  define_operator(library, R"(
      npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None,
          Tensor? scale=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None,
          int? batch_split_factor=1) -> Tensor)",
                  transpose_matmul);
  define_operator(library, R"(
      npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None,
          Tensor? x1_scale=None, Tensor? x2_scale=None, int[]? group_sizes=None,
          int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None,
          int? batch_split_factor=1, int? x1_dtype=None, int? x2_dtype=None) -> Tensor)",
                  transpose_quant_matmul);
}

}  // namespace npu
