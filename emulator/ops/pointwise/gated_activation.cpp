// Gated activations (SwiGLU and GELU), their quantizing forms, and the scaled masked softmax.
#include "abi/aclnn/pointwise.h"

#include <cmath>
#include <numeric>

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/ops/pointwise/arithmetic.h"
#include "generated/pointwise.h"

namespace emu {
namespace {

VECTORIZED void swiglu_row(const float* gate, const float* linear, float* result, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float decay = exp_of_negative(-std::abs(gate[i]));
    result[i] = gate[i] * linear[i] * (gate[i] < 0 ? decay : 1) / (1 + decay);
  }
}

// Works in short chunks, so that the processor prefetches the next ones while it computes.
void swiglu_of_halves(ScalarType dtype, const uint16_t* gate, uint16_t* result, int64_t width) {
  constexpr int64_t kChunk = 128;
  constexpr int64_t kCacheLine = 32;
  constexpr int64_t kAhead = 4096;
  alignas(64) std::array<std::array<float, kChunk>, 3> wide;
  for (int64_t start = 0; start < width; start += kChunk) {
    for (int64_t i = start + kAhead; i < start + kAhead + kChunk; i += kCacheLine) {
      __builtin_prefetch(gate + i);
      __builtin_prefetch(gate + width + i);
      __builtin_prefetch(result + i, /*rw=*/1);
    }
    const int64_t count = std::min(kChunk, width - start);
    widen_halves(dtype, gate + start, wide[0].data(), count);
    widen_halves(dtype, gate + width + start, wide[1].data(), count);
    swiglu_row(wide[0].data(), wide[1].data(), wide[2].data(), count);
    narrow_to_halves(dtype, wide[2].data(), result + start, count);
  }
}

void swiglu(In x, int64_t dim, Out out) {
  TORCH_CHECK(x.chunk(2, dim)[0].sizes() == out.sizes(), "out must be half of x");
  if (out.numel() == 0) return;
  const Tensor dense = out.contiguous();
  const Tensor pairs = x.contiguous();
  const int64_t width = dense.flatten(dim).size(-1);
  for_each_row<0>(out.numel() / width, 2 * width, [&](int64_t row, const auto& /*buffers*/) {
    if (x.scalar_type() == at::kFloat) {
      const float* gate = pairs.const_data_ptr<float>() + 2 * row * width;
      return swiglu_row(gate, gate + width, dense.data_ptr<float>() + row * width, width);
    }
    swiglu_of_halves(x.scalar_type(),
                     static_cast<const uint16_t*>(pairs.data_ptr()) + 2 * row * width,
                     static_cast<uint16_t*>(dense.data_ptr()) + row * width, width);
  });
  if (!dense.is_same(out)) out.copy_(dense);
}

struct Halves {
  Tensor gate, linear;
};

Halves split(In x, int64_t dim, bool interleaved, bool gate_first) {
  if (interleaved) return {x.slice(dim, 0, {}, 2), x.slice(dim, 1, {}, 2)};
  const auto halves = x.tensor_split(2, dim);
  return {halves[gate_first ? 0 : 1], halves[gate_first ? 1 : 0]};
}

// The variant of SwiGLU that GPT-OSS uses.
Tensor clipped_swiglu(const Halves& x, double alpha, double limit, double bias) {
  const Tensor gate = x.gate.clamp_max(limit);
  return gate * (gate * alpha).sigmoid() * (x.linear.clamp(-limit, limit) + bias);
}

// Divides the rows of a tensor into consecutive groups. Some rows may remain after the last group.
class Groups {
 public:
  Groups(std::vector<int64_t> counts, int64_t rows, bool cumulative) : rows_(rows) {
    if (cumulative) std::adjacent_difference(counts.begin(), counts.end(), counts.begin());
    if (counts.empty()) counts = {rows};
    count_ = std::ssize(counts);
    used_ = std::reduce(counts.begin(), counts.end());
    TORCH_CHECK(std::ranges::min(counts) >= 0 && used_ <= rows, "groupIndex does not divide ", rows,
                " rows into groups: their sizes would be ", counts);
    group_of_row_ = at::repeat_interleave(at::tensor(counts));
    group_of_row_ = at::constant_pad_nd(group_of_row_, {0, rows - used_});
  }

  // Expands a parameter with an entry for each group, or one for all, so that it broadcasts over
  // the rows.
  Tensor per_row(In parameter, double if_absent) const {
    if (!parameter.defined()) return or_else(parameter, if_absent);
    if (count_ == 1 || parameter.size(0) != count_) return parameter.reshape({1, -1});
    return parameter.reshape({count_, -1}).index_select(0, group_of_row_);
  }

  Tensor zero_remaining_rows(In values) const {
    if (used_ < rows_) values.view({rows_, -1}).slice(0, used_).zero_();
    return values;
  }

 private:
  int64_t rows_, count_, used_;
  Tensor group_of_row_;
};

Tensor as_rows(In tensor) { return tensor.flatten(0, -2); }

void swiglu_quant(Operands& o) {
  const Tensor x = as_rows(o.floats("x"));
  const Groups groups(o.integers("groupIndex"), x.size(0), o.integer("groupListType") == 0);
  const auto [gate, linear] = split(x, -1, false, o.integer("activateLeft") != 0);
  const Tensor y = at::silu(gate) * linear * groups.per_row(o.floats("smoothScales"), 1);
  const Tensor offsets =
      groups.per_row(o.floats("offsets"), 0);  // only static quantization uses them
  const Tensor result = o.tensor("y").view(scalar_type(aclDataType(o.integer("dstType"))));
  if (o.text("quantMode", "static") == "static") {
    encode(result, groups.zero_remaining_rows(y + offsets));
    return o.store("scale", at::zeros({x.size(0)}, at::kFloat));
  }
  // This entry returns the multiplier, where the others return the divisor.
  o.store("scale", groups.zero_remaining_rows(
                       quantize_rows(result, groups.zero_remaining_rows(y)).reciprocal()));
}

Tensor dequantized(Operands& o, const Groups& groups) {
  if (o.tensor("x").is_floating_point()) {
    o.ignore({"weightScale", "activationScale", "bias"});
    return o.floats("x");
  }
  Tensor x = as_rows(o.tensor("x"));
  const Tensor bias = groups.per_row(o.tensor("bias"), 0);
  if (!bias.is_floating_point()) x = x + bias;
  x = x.to(at::kFloat) * groups.per_row(o.floats("weightScale"), 1) *
      or_else(o.floats("activationScale"), 1).reshape({-1, 1});
  return (bias.is_floating_point() ? x + bias : x).view(o.tensor("x").sizes());
}

void dequant_swiglu_quant(Operands& o) {
  const Groups groups(o.integers("groupIndex"), as_rows(o.tensor("x")).size(0), false);
  // Each tiling reads only some of the arguments, and the others have no effect.
  o.ignore({"activateDim", "swigluMode", "roundMode"});
  const int64_t dim = is_950() ? o.integer("activateDim") : -1;
  const bool splits_rows = dim == -1 || dim == o.tensor("x").dim() - 1;
  const bool reads_mode = is_950() ? splits_rows : o.tensor("groupIndex").defined();
  const int64_t mode = reads_mode ? o.integer("swigluMode") : 0;
  const double limit = o.real("clampLimit");
  const Halves halves =
      split(dequantized(o, groups), dim, mode == 1, o.integer("activateLeft") != 0);
  Tensor y = mode == 0 ? at::silu(halves.gate) * halves.linear
             : mode == 3
                 ? at::silu(halves.gate).clamp_max(limit) * halves.linear.clamp(-limit, limit)
                 : clipped_swiglu(halves, o.real("gluAlpha"), limit, o.real("gluBias"));
  const Tensor smooth = groups.per_row(o.floats("quantScale"), 1);
  const Tensor offset = groups.per_row(o.floats("quantOffset"), 0);
  Tensor scale = at::zeros({as_rows(y).size(0), 1}, at::kFloat);
  if (splits_rows && o.text("quantMode", "static") == "static") {
    y = as_rows(y) / smooth + offset;
  } else {
    y = as_rows(y) * smooth;
    scale = y.abs().amax(-1, true) / largest_of(o.tensor("y").scalar_type());
    y = y / scale.masked_fill(scale == 0, 1);
  }
  o.store("y", groups.zero_remaining_rows(y), is_950() ? o.text("roundMode", "rint") : "rint");
  o.store("scale", groups.zero_remaining_rows(scale));
}

}  // namespace

KERNEL(SwiGlu, swiglu);
KERNEL(SwiGluGrad, [](In grad, In x, int64_t dim, Out out) {
  const auto [gate, linear] = split(widened(x), dim, false, true);
  const Tensor dy = widened(grad);
  store(out, at::cat({at::silu_backward(dy * linear, gate), dy * at::silu(gate)}, dim));
});
NAMED_KERNEL(ClippedSwiglu, [](Operands& o) {
  const Tensor x = o.floats("x").flatten(o.integer("dim"));
  const Groups groups(o.integers("groupIndex"), x.numel() / x.size(-1), false);
  const Halves halves = split(x, -1, o.integer("interleaved") != 0, true);
  const Tensor y = clipped_swiglu(halves, o.real("alpha"), o.real("limit"), o.real("bias"));
  o.store("out", groups.zero_remaining_rows(y.contiguous()));
});
NAMED_KERNEL(GeluMul, [](Operands& o) {
  const auto [gate, linear] = split(o.floats("input"), -1, false, true);
  o.store("out", at::gelu(gate, o.text("approximate", "none")) * linear);
});
NAMED_KERNEL(SwiGluQuantV2, swiglu_quant);
NAMED_KERNEL(DequantSwigluQuantV2, dequant_swiglu_quant);

KERNEL(ScaledMaskedSoftmax, [](In x, In mask, double scale, bool /*reserved*/, Out out) {
  store(out, (widened(x) * scale).masked_fill_(mask, -10000).softmax(-1));
});
KERNEL(ScaledMaskedSoftmaxBackward, [](In grad, In y, In mask, double scale, bool /*reserved*/,
                                       Out out) {
  const Tensor grad_scores = at::_softmax_backward_data(widened(grad), widened(y), -1, at::kFloat);
  store(out, (grad_scores * scale).masked_fill_(mask, 0));
});

}  // namespace emu
