// Fake quantization, for training a model that will be quantized.
#include "abi/aclnn/quant.h"
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using Pair = std::tuple<Tensor, Tensor>;

void check_range(int64_t least, int64_t most) {
  TORCH_CHECK(least <= most, "`quant_min` should be less than or equal to `quant_max`.");
}

// The values, and where they lay within the range.
Pair composed(In self, In scale, In zero_point, int64_t least, int64_t most) {
  const Tensor steps =
      (self.to(accumulation_type(self)) * scale.reciprocal()).round_() + zero_point;
  const Tensor kept = steps.round().clamp_(least, most);
  return {((kept - zero_point) * scale).to(self.scalar_type()), kept == steps.round()};
}

Pair per_tensor(In self, In scale, In zero_point, In enabled, int64_t least, int64_t most) {
  check_range(least, most);
  const auto [values, inside] =
      composed(self, scale.reshape({}), zero_point.reshape({}), least, most);
  const Tensor off = enabled.reshape({}) < 1;
  return {at::where(off, self, values), inside | off};
}

Pair per_tensor_by_numbers(In self, double scale, int64_t zero_point, int64_t least, int64_t most) {
  check_range(least, most);
  TORCH_CHECK(zero_point >= least && zero_point <= most,
              "`zero_point` must be between `quant_min` and `quant_max`.");
  const Tensor scales = empty_on(self, {1}, at::kFloat).fill_(scale);
  const Tensor zero_points = empty_on(self, {1}, at::kInt).fill_(zero_point);
  const Tensor out = empty_as(self);
  const Tensor inside = empty_as(self, at::kBool);
  if (try_launch(aclnn::FakeQuantPerTensorAffineCachemask, self, scales, zero_points, 1.0F, least,
                 most, out, inside))
    return {out, inside};
  return composed(self, scales[0], zero_points[0], least, most);
}

Pair per_channel(In self, In scale, In zero_point, int64_t axis, int64_t least, int64_t most) {
  check_range(least, most);
  TORCH_CHECK(
      scale.dim() == 1 && scale.sizes() == zero_point.sizes() && scale.numel() == self.size(axis),
      "scale and zero-point should be vectors with an element for each of the ", self.size(axis),
      " channels");
  axis = wrap(axis, self);
  const Tensor out = empty_as(self);
  const Tensor inside = empty_as(self, at::kBool);
  if (try_launch(aclnn::FakeQuantPerChannelAffineCachemask, self, scale, zero_point, axis, least,
                 most, out, inside))
    return {out, inside};
  assert_all(is_between(zero_point, least, most),
             "`zero_point` must be between `quant_min` and `quant_max`.");
  return composed(self, along(scale, axis, self), along(zero_point, axis, self), least, most);
}

}  // namespace

ATEN_KERNELS {
  define(library, "fake_quantize_per_tensor_affine_cachemask", per_tensor_by_numbers);
  define(library, "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", per_tensor);
  define(library, "fake_quantize_per_channel_affine_cachemask", per_channel);
}

}  // namespace npu
