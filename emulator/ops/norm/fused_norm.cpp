// RMS norm with its fused addition and quantization, and group norm fused with an activation.
#include "abi/aclnn/norm.h"

#include <cmath>

#include "emulator/numerics/low_precision.h"
#include "emulator/numerics/operands.h"
#include "emulator/numerics/rowwise.h"
#include "emulator/numerics/vectorized.h"
#include "emulator/ops/norm/empty_statistics.h"
#include "generated/norm.h"

namespace emu {
namespace {

VECTORIZED void add_rows(const float* left, const float* right, float* sum, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sum[i] = left[i] + right[i];
}

// Returns the inverse root mean square.
VECTORIZED float normalize_row(const float* x, const float* gamma, float* y, int64_t count,
                               float epsilon) {
  constexpr int64_t kRun = 1024;  // few enough squares to add up in float32
  double total = 0;
  for (int64_t start = 0; start < count; start += kRun) {
    const int64_t end = std::min(start + kRun, count);
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = start; i < end; ++i) squares += x[i] * x[i];
    total += squares;
  }
  const float rstd = 1 / std::sqrt(static_cast<float>(total / count) + epsilon);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] * rstd * gamma[i];
  return rstd;
}

// Normalizes x, or x + addend, which is then also stored in `sum`. Returns each row's inverse root
// mean square.
Tensor rms_norm(In x, In addend, In gamma, double epsilon, In y, In sum) {
  const int64_t outer = x.dim() - gamma.dim();
  TORCH_CHECK(outer >= 0 && x.sizes().slice(outer) == gamma.sizes() && y.sizes() == x.sizes(),
              "gamma must have the last sizes of x, and the result all of them");
  const int64_t width = gamma.numel();
  if (width == 0) return at::full(x.sizes().slice(0, outer), NAN, at::kFloat);
  TORCH_CHECK(gamma.dim() == 1 || (y.is_contiguous() && (!sum.defined() || sum.is_contiguous())),
              "results that are not contiguous need a gamma of one dimension");
  const auto rows = [&](In tensor) { return tensor.flatten(outer); };
  const bool adds = addend.defined();
  const RowReader left(rows(x));
  const RowReader right(rows(adds ? addend : x));
  const RowWriter normalized(rows(y));
  const Tensor total_out = adds && !sum.defined() ? temporary(x.sizes(), at::kFloat) : sum;
  const RowWriter added(rows(adds ? total_out : y));
  const Tensor weights = widened(gamma).contiguous();
  Tensor rstd = at::empty({x.numel() / width}, at::kFloat);
  for_each_row<3>(rstd.numel(), width, [&](int64_t row, const auto& buffers) {
    const float* values = left.read(row, buffers[0]);
    if (adds) {
      float* total = added.destination(row, buffers[2]);
      add_rows(values, right.read(row, buffers[1]), total, width);
      added.write(row, total);
      values = total;
    }
    float* result = normalized.destination(row, buffers[1]);
    rstd.data_ptr<float>()[row] = normalize_row(values, weights.const_data_ptr<float>(), result,
                                                width, static_cast<float>(epsilon));
    normalized.write(row, result);
  });
  normalized.finish();
  if (adds) added.finish();
  return rstd;
}

// Returns the RMS norm plus beta, in float32, for the entries that go on to quantize it.
Tensor normalized_with_beta(Operands& o) {
  const Tensor x = o.tensor("x1|x");
  const Tensor gamma = o.tensor("gamma");
  const Tensor y = at::empty(x.sizes(), at::kFloat);
  rms_norm(x, o.tensor("x2"), gamma.dim() == 2 ? gamma.squeeze(0) : gamma, o.real("epsilon"), y,
           o.has("x2") ? o.tensor("xOut") : Tensor());
  o.store("rmsNorm", y);
  return y.add_(or_else(o.floats("beta"), 0).squeeze(0));  // beta may be [1, H] for an x of [H]
}

void add_rms_norm_quant(Operands& o) {
  const Tensor y = normalized_with_beta(o);
  const auto quantized = [&](In scales, In zero_points) {
    return (o.integer("divMode") != 0 ? y / scales : y * scales) + or_else(zero_points, 0);
  };
  o.store("y1", quantized(o.floats("scales1"), o.floats("zeroPoints1")));
  o.ignore({"y2", "zeroPoints2"});  // without scales2, y2 is not written
  if (const Tensor scales = o.floats("scales2"); scales.defined())
    o.store("y2", quantized(scales, o.floats("zeroPoints2")));
}

void add_rms_norm_dynamic_quant(Operands& o) {
  const Tensor y = normalized_with_beta(o);
  // outputMask only says which outputs have more than one element.
  const auto quantize_into = [&](In output, ParameterName smooth_scale) {
    if (output.defined() && output.dim() > 0) {
      return quantize_rows(int4_if_packed(output), y * or_else(o.floats(smooth_scale), 1));
    }
    if (output.defined()) output.zero_();
    return at::zeros({}, at::kFloat);
  };
  o.store("scale1", quantize_into(o.tensor("y1"), "smoothScale1"));
  o.store("scale2", quantize_into(o.tensor("y2"), "smoothScale2"));
}

// Reshapes to [N, groups, channels of a group, remaining elements].
Tensor in_groups(In tensor, int64_t groups) {
  return tensor.reshape({tensor.size(0), groups, tensor.size(1) / groups, -1});
}

Tensor grouped_parameter(In values, int64_t groups, double if_absent) {
  return values.defined() ? values.reshape({groups, -1, 1}) : or_else(values, if_absent);
}

void group_norm(Operands& o) {
  const int64_t groups = o.integer("group|numGroups");
  if (o.tensor("self|x").numel() == 0) {
    o.ignore({"gamma", "beta", "out|y"});
    return store_empty_statistics(o.tensor("mean"), o.tensor("rstd"));
  }
  const Tensor x = in_groups(o.floats("self|x"), groups);
  const auto [variance, mean] = at::var_mean(x, {2, 3}, /*correction=*/0, /*keepdim=*/true);
  const Tensor rstd = (variance + o.real("eps")).rsqrt_();
  const Tensor y = (x - mean) * rstd * grouped_parameter(o.floats("gamma"), groups, 1) +
                   grouped_parameter(o.floats("beta"), groups, 0);
  o.store("out|y", o.integer("activateSwish", 1) ? y * (y * o.real("swishScale", 1)).sigmoid() : y);
  o.store("mean", mean);
  o.store("rstd", rstd);
}

void group_norm_gradient(Operands& o) {
  const int64_t groups = o.integer("numGroups");
  const auto by_group = [&](In values) { return values.reshape({-1, groups, 1, 1}); };
  const Tensor rstd = by_group(o.floats("rstd"));
  const Tensor gamma = grouped_parameter(o.floats("gamma"), groups, 1);
  const Tensor unit = (in_groups(o.floats("x"), groups) - by_group(o.floats("mean"))) * rstd;
  const Tensor y = unit * gamma + grouped_parameter(o.floats("beta"), groups, 0);
  const Tensor grad =
      at::silu_backward(in_groups(o.floats("dy"), groups), y * o.real("swishScale"));
  const Tensor weighted = grad * gamma;
  o.store("dx",
          (weighted - weighted.mean({2, 3}, true) - unit * (weighted * unit).mean({2, 3}, true)) *
              rstd);
  o.store("dgamma", (grad * unit).sum(at::IntArrayRef{0, 3}));
  o.store("dbeta", grad.sum(at::IntArrayRef{0, 3}));
}

}  // namespace

KERNEL(RmsNorm, [](In x, In gamma, double epsilon, Out y, Out rstd) {
  const Tensor found = rms_norm(x, {}, gamma, epsilon, y, {});
  if (rstd.defined() && rstd.numel() > 0) encode(rstd, found);
});
KERNEL(GemmaRmsNorm, [](In x, In gamma, double epsilon, Out y, Out rstd) {
  compute_RmsNorm(x, widened(gamma) + 1, epsilon, y, rstd);
});
NAMED_KERNEL(AddRmsNorm, [](Operands& o) {
  const Tensor gamma = o.tensor("gamma");
  o.store("rstd", rms_norm(o.tensor("x1"), o.tensor("x2"),
                           o.tensor("rstd").defined() ? gamma : gamma.flatten(), o.real("epsilon"),
                           o.tensor("y"), o.tensor("x")));
});
NAMED_KERNEL(AddRmsNormQuant, add_rms_norm_quant);
NAMED_KERNEL(AddRmsNormQuantV2, add_rms_norm_quant);
NAMED_KERNEL(AddRmsNormDynamicQuantV2, add_rms_norm_dynamic_quant);
// CANN's page multiplies by the scale, but its kernel and its tests divide.
NAMED_KERNEL(RmsNormQuant, [](Operands& o) {
  encode(int4_if_packed(o.tensor("y")),
         normalized_with_beta(o) / o.floats("scale") + o.floats("offset"));
});
NAMED_KERNEL(GroupNormSilu, group_norm);
NAMED_KERNEL(GroupNormSwish, group_norm);
NAMED_KERNEL(GroupNormSwishGrad, group_norm_gradient);

}  // namespace emu
