// Static and dynamic quantization by token, channel or tensor, and dequantization.
#include "abi/aclnn/quant.h"

#include "emulator/numerics/low_precision.h"
#include "emulator/ops/quant/group_ends.h"
#include "generated/quant.h"

namespace emu {
namespace {

// Multiplies each group of rows by its own row of `scales`.
Tensor scaled_by_group(Operands& o, In x, In scales) {
  const Tensor rows = x.flatten(0, -2).to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  int64_t group = 0;
  int64_t start = 0;
  for (const int64_t end : group_ends(o, "groupIndex", rows.size(0))) {
    rows.slice(0, std::exchange(start, end), end).mul_(scales[group++]);
  }
  return rows.reshape(x.sizes());
}

Tensor smoothed(Operands& o, bool by_row) {
  Tensor x = o.tensor("x");
  const Tensor scales = o.floats("smoothScales");
  if (!scales.defined()) return x;
  if (scales.dim() == 2) return scaled_by_group(o, x, scales);
  return x * (by_row ? scales.unsqueeze(-1) : scales);
}

void dynamic_quant(Operands& o) {
  const std::string_view mode = o.text("quantMode", "pertoken");
  const Tensor y = int4_if_packed(o.tensor("y"));
  const ScalarType dtype = y.scalar_type();
  const bool symmetric = !o.tensor("offset").defined();
  const double requested_max = dtype == kHiFloat8 ? o.real("dstTypeMax", 0) : 0;
  const Tensor values = smoothed(o, mode == "perchannel");
  if (symmetric && mode == "pertoken" && requested_max == 0) {
    return o.store("scale", quantize_rows(y, values));
  }

  const Tensor x = widened(values);
  const at::DimVector dims =
      mode == "pertensor" ? at::DimVector() : at::DimVector{mode == "pertoken" ? -1 : -2};
  const double quant_max = requested_max != 0 ? requested_max : largest_of(dtype);
  const double quant_min = dtype == at::kChar || dtype == kInt4 ? -quant_max - 1 : -quant_max;
  const Tensor top = (symmetric ? x.abs() : x).amax(dims, /*keepdim=*/true);
  const Tensor scale = symmetric ? top / quant_max
                                 : (top - x.amin(dims, /*keepdim=*/true)) / (quant_max - quant_min);
  const Tensor divisor = scale.masked_fill(scale == 0, 1);
  const Tensor offset = symmetric ? at::zeros_like(top) : quant_max - top / divisor;
  encode(y, x / divisor + offset);
  o.store("scale", scale);
  o.store("offset", offset);
}

// Reshapes a vector so that it broadcasts along the axis. Other parameters broadcast as they are.
Tensor along(In parameter, int64_t axis, In x) {
  if (!parameter.defined() || parameter.numel() == 1) return or_else(parameter, 0).squeeze();
  if (parameter.dim() > 1) return parameter;
  at::DimVector shape(x.dim(), 1);
  shape[c10::maybe_wrap_dim(axis, x.dim())] = -1;
  return parameter.reshape(shape);
}

Tensor multiplier(Operands& o) {
  const Tensor scale = o.floats("scale");
  return o.integer("sqrtMode") != 0 ? scale.square() : scale;
}

}  // namespace

NAMED_KERNEL(DynamicQuantV2, dynamic_quant);
NAMED_KERNEL(DynamicQuantV3, dynamic_quant);
NAMED_KERNEL(DynamicQuantV4, dynamic_quant);

NAMED_KERNEL(Quantize, [](Operands& o) {
  const Tensor x = o.floats("x");
  const int64_t axis = o.integer("axis");
  o.store("out", x / along(o.floats("scales"), axis, x) + along(o.floats("zeroPoints"), axis, x));
});

NAMED_KERNEL(AscendQuantV3, [](Operands& o) {
  const Tensor x = o.floats("x");
  const int64_t axis = o.integer("axis");
  const std::string_view rounding = o.text("roundMode");
  // In this entry "round" rounds ties to even.
  encode(int4_if_packed(o.tensor("y")),
         x * along(multiplier(o), axis, x) + along(o.floats("offset"), axis, x),
         rounding == "round" ? "rint" : rounding);
});

NAMED_KERNEL(AscendAntiQuant, [](Operands& o) {
  const Tensor x = decoded(int4_if_packed(at::atleast_1d(o.tensor("x")).contiguous()));
  const Tensor scale = multiplier(o);
  const int64_t axis = x.dim() > 1 && scale.numel() != x.size(-1) ? -2 : -1;
  o.store("y", (x + along(o.floats("offset"), axis, x)) * along(scale, axis, x));
});

NAMED_KERNEL(GroupQuant, [](Operands& o) {
  encode(int4_if_packed(o.tensor("y")),
         scaled_by_group(o, o.tensor("x"), o.floats("scale")) + or_else(o.floats("offset"), 0));
});

}  // namespace emu
