// Quantized and transposing matmuls, and the packing of their scales.
#include "abi/aclnn/matmul.h"

#include "emulator/numerics/cube.h"
#include "emulator/numerics/dequantization.h"
#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "generated/matmul.h"

namespace emu {
namespace {

constexpr int64_t kBlock = 128;

// Reads an operand that may be packed: an int32 holds eight int4, and a float32 holds eight float4.
Tensor packed_operand(Operands& o, ParameterName name) {
  Tensor tensor = o.tensor(name);
  if (tensor.itemsize() != 4) return tensor;
  if (tensor.stride(-1) != 1 && tensor.stride(-2) != 1)
    tensor = tensor.clone(at::MemoryFormat::Contiguous);
  const Tensor pairs = int4_if_packed(tensor.view(at::kInt));
  return tensor.is_floating_point() ? pairs.view(kFloat4E2M1) : pairs;
}

// Callers pass an offset both packed in the scale and as its own tensor. It is applied only once.
Tensor output_offset(In scale, In offset) {
  return packed_offsets(offset.defined() ? pack_scale(at::ones_like(offset), offset) : scale);
}

Tensor block_dequantized(In operand, In scale) {
  const int64_t rows = operand.size(-2);
  return decoded(operand) *
         expand_blocks(scale, rows, operand.size(-1), scale.size(-2) == rows ? 1 : kBlock, kBlock);
}

Tensor scaled_matmul(In x1, In x2, In x1_scale, In x2_scale, In bias = {}) {
  // The cube unit adds the bias to its sums if that has their dtype, and before it applies a
  // packed scale.
  const bool bias_first =
      bias.defined() && (bias.scalar_type() == at::kInt || is_packed_scale(x2_scale));
  Tensor y;
  if (x2_scale.scalar_type() == at::kFloat8_e8m0fnu) {
    y = mx_dequantized(x1, x1_scale, -1).matmul(mx_dequantized(x2, x2_scale, -2));
  } else if (x2_scale.dim() > 1) {
    y = block_dequantized(x1, x1_scale).matmul(block_dequantized(x2, x2_scale));
  } else {
    y = cube_matmul(x1, x2);
    if (bias_first) y.add_(bias);
    y = y.to(at::kFloat).mul_(decoded_scale(x2_scale));
    if (x1_scale.defined()) y.mul_(decoded_scale(x1_scale).unsqueeze(-1));
  }
  return bias.defined() && !bias_first ? y.add_(bias) : y;
}

// Multiplies by a 4-bit weight that has a scale for each group along K.
Tensor group_scaled_matmul(Operands& o, In x1, In x2) {
  const Tensor zero = o.floats("x2Offset");
  const Tensor weight = antiquantized(x2, o.tensor("x2Scale"), zero.defined() ? -zero : zero,
                                      GroupSizes(o.integer("groupSize")).k);
  // The card splits an int8 into two int4 parts, which subtracts 8 from it. yOffset compensates for
  // that.
  const Tensor y_offset = o.tensor("yOffset");
  const Tensor y = y_offset.defined() ? (decoded(x1) - 8).matmul(weight).add_(y_offset)
                                      : decoded(x1).matmul(weight);
  return y.mul_(or_else(o.tensor("x1Scale"), 1).reshape({-1, 1}))
      .mul_(or_else(decoded_scale(o.tensor("yScale")), 1));
}

void quant_matmul(Operands& o) {
  const Tensor x1 = packed_operand(o, "x1");
  const Tensor x2 = packed_operand(o, "x2");
  const Tensor scale = o.tensor("x2Scale");
  const Tensor offset = o.tensor("x2Offset");
  const Tensor out = o.tensor("out");
  if (o.tensor("yOffset").defined() || o.tensor("yScale").defined() ||
      (offset.defined() && offset.scalar_type() == at::kHalf)) {
    return encode(out, group_scaled_matmul(o, x1, x2));
  }
  const Tensor bias = o.tensor("bias");
  if (out.scalar_type() == at::kInt) {  // the sums themselves, with no scale
    const Tensor sums = cube_matmul(x1, x2);
    return store(out, bias.defined() ? sums.add_(bias) : sums);
  }
  const Tensor y = scaled_matmul(x1, x2, o.tensor("x1Scale"), scale, bias);
  encode(out, out.scalar_type() == at::kChar ? y.add_(output_offset(scale, offset)) : y);
}

void quant_matmul_gelu(Operands& o) {
  const Tensor y = scaled_matmul(packed_operand(o, "x1"), packed_operand(o, "x2"),
                                 o.tensor("x1Scale"), o.tensor("x2Scale"), o.tensor("bias"));
  o.store("out", at::gelu(y, o.text("fusedOpType") == "gelu_tanh" ? "tanh" : "none"));
}

void quant_matmul_reduce_sum(Operands& o) {
  o.ignore({"dims"});  // the limits allow only dimension 0
  const Tensor batches =
      scaled_matmul(o.tensor("x1"), o.tensor("x2"), o.tensor("x1Scale"), o.tensor("x2Scale"));
  o.store("out", batches.sum(0));
}

void add_quant_matmul(Operands& o) {
  o.tensor("y").add_(
      scaled_matmul(o.tensor("x1"), o.tensor("x2"), o.tensor("x1Scale"), o.tensor("x2Scale")));
}

// If the weight is transposed, CANN ignores the strides of its scale and offset, and reads them as
// transposed too.
Tensor antiquant_parameter(Operands& o, ParameterName name) {
  const Tensor weight = o.tensor("weight");
  Tensor values = o.tensor(name);
  const bool ignores_strides = values.defined() && weight.dim() == 2 && weight.stride(0) == 1 &&
                               weight.stride(1) == weight.size(0) && !weight.is_contiguous();
  if (!ignores_strides) return values;
  return values.dim() == 1 ? values.as_strided(values.sizes(), {1})
                           : values.as_strided(values.sizes(), {1, values.size(0)});
}

// The card dequantizes the weight in the dtype of x, so each step rounds to that.
Tensor weight_as(ScalarType dtype, Operands& o) {
  Tensor weight = decoded(packed_operand(o, "weight"));
  const auto expanded = [&](In values) {
    return expand_blocks(values, weight.size(-2), weight.size(-1), o.integer("antiquantGroupSize"),
                         1);
  };
  const Tensor offset = antiquant_parameter(o, "antiquantOffset");
  if (offset.defined()) weight = widened(weight.add_(expanded(offset)).to(dtype));
  const Tensor scale = antiquant_parameter(o, "antiquantScale");
  weight.mul_(expanded(scale.scalar_type() == at::kByte ? scale.view(at::kFloat8_e8m0fnu) : scale));
  return is_packed_scale(scale) ? weight : widened(weight.to(dtype));
}

void weight_quant_matmul(Operands& o) {
  const Tensor x = o.tensor("x");
  Tensor y = widened(x).matmul(weight_as(x.scalar_type(), o)).add_(or_else(o.floats("bias"), 0));
  if (const Tensor scale = o.tensor("quantScale"); scale.defined()) {
    y.mul_(decoded_scale(scale)).add_(output_offset(scale, o.tensor("quantOffset")));
  }
  o.store("y", y);
}

void transpose_matmul(Operands& o) {
  // HF32 is the only precision that this entry acts on.
  const int8_t math_type =
      o.integer("cubeMathType") == ACL_CUBE_USE_HF32 ? ACL_CUBE_USE_HF32 : ACL_CUBE_KEEP_DTYPE;
  const auto operand = [&](ParameterName name, ParameterName order) {
    return cube_operand(o.tensor(name), math_type).permute(o.integers(order));
  };
  Tensor rows =
      operand("x1", "permX1").bmm(operand("x2", "permX2")).permute(o.integers("permY")).flatten(1);
  if (const Tensor scale = o.tensor("scale"); scale.defined()) {
    // CANN quantizes to int8, and then converts that to the dtype of `out`.
    rows = (rows * decoded_scale(scale) + packed_offsets(scale)).round().clamp(-128, 127);
  }
  o.store("out", rows.unflatten(1, {o.integer("batchSplitFactor"), -1}).transpose(0, 1));
}

void transpose_quant_matmul(Operands& o) {
  const auto in_order = [&](ParameterName name, ParameterName order) {
    Tensor tensor = o.tensor(name);
    std::vector<int64_t> dims = o.integers(order);
    if (!tensor.defined() || tensor.dim() == 1) return tensor;
    if (tensor.dim() == 4) dims.push_back(3);  // the pairs of MX scales
    return tensor.permute(dims);
  };
  const Tensor y = scaled_matmul(in_order("x1", "permX1"), in_order("x2", "permX2"),
                                 in_order("x1Scale", "permX1"), in_order("x2Scale", "permX2"));
  o.store("out", y.permute(o.integers("permY")));
}

void pack_scales(Operands& o) {
  const Tensor out = o.tensor("out").view(at::kLong);
  const Tensor words =
      pack_scale(o.tensor("scale"), o.tensor("offset"), o.integer("roundMode", 0) == 1);
  out.copy_(words.reshape(out.sizes()));
}

}  // namespace

NAMED_KERNEL(TransQuantParamV2, pack_scales);
NAMED_KERNEL(TransQuantParamV3, pack_scales);
NAMED_KERNEL(QuantMatmulV5, quant_matmul);
NAMED_KERNEL(QuantMatmulWeightNz, quant_matmul);
NAMED_KERNEL(FusedQuantMatmul, quant_matmul_gelu);
NAMED_KERNEL(FusedQuantMatmulWeightNz, quant_matmul_gelu);
NAMED_KERNEL(QuantMatmulReduceSumWeightNz, quant_matmul_reduce_sum);
NAMED_KERNEL(QuantBatchMatmulInplaceAdd, add_quant_matmul);
NAMED_KERNEL(WeightQuantBatchMatmulV2, weight_quant_matmul);
NAMED_KERNEL(WeightQuantBatchMatmulV3,
             weight_quant_matmul);  // innerPrecise only permits less precision
NAMED_KERNEL(WeightQuantBatchMatmulNz, weight_quant_matmul);
NAMED_KERNEL(TransposeBatchMatMul, transpose_matmul);
NAMED_KERNEL(TransposeBatchMatMulWeightNz, transpose_matmul);
NAMED_KERNEL(TransposeQuantBatchMatMul, transpose_quant_matmul);
NAMED_KERNEL(TransposeQuantBatchMatMulWeightNz, transpose_quant_matmul);

}  // namespace emu
