// Fake quantization, for quantization-aware training.
#include "abi/aclnn/quant.h"
#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using Pair = std::tuple<Tensor, Tensor>;

void check_range(int64_t quant_min, int64_t quant_max) {
  TORCH_CHECK(quant_min <= quant_max, "`quant_min` should be less than or equal to `quant_max`.");
}

// Returns the fake-quantized values, and a mask of those that were within the range.
Pair composed_fake_quantize(In self, In scale, In zero_point, int64_t quant_min,
                            int64_t quant_max) {
  const Tensor steps =
      (self.to(accumulation_type(self)) * scale.reciprocal()).round_() + zero_point;
  const Tensor kept = steps.round().clamp_(quant_min, quant_max);
  return {((kept - zero_point) * scale).to(self.scalar_type()), kept == steps.round()};
}

Pair fake_quantize_per_tensor(In self, In scale, In zero_point, In enabled, int64_t quant_min,
                              int64_t quant_max) {
  check_range(quant_min, quant_max);
  const auto [values, mask] =
      composed_fake_quantize(self, scale.reshape({}), zero_point.reshape({}), quant_min, quant_max);
  const Tensor off = enabled.reshape({}) < 1;
  return {at::where(off, self, values), mask | off};
}

Pair fake_quantize_by_scalars(In self, double scale, int64_t zero_point, int64_t quant_min,
                              int64_t quant_max) {
  check_range(quant_min, quant_max);
  TORCH_CHECK(zero_point >= quant_min && zero_point <= quant_max,
              "`zero_point` must be between `quant_min` and `quant_max`.");
  const Tensor scales = empty_on(self, {1}, at::kFloat).fill_(scale);
  const Tensor zero_points = empty_on(self, {1}, at::kInt).fill_(zero_point);
  const Tensor out = empty_as(self);
  const Tensor mask = empty_as(self, at::kBool);
  // The entry divides the work along the first dimension, and does not check that there is one.
  if (self.dim() > 0 && try_launch(aclnn::FakeQuantPerTensorAffineCachemask, self, scales,
                                   zero_points, 1.0F, quant_min, quant_max, out, mask))
    return {out, mask};
  return composed_fake_quantize(self, scales[0], zero_points[0], quant_min, quant_max);
}

Pair fake_quantize_per_channel(In self, In scale, In zero_point, int64_t axis, int64_t quant_min,
                               int64_t quant_max) {
  check_range(quant_min, quant_max);
  TORCH_CHECK(
      scale.dim() == 1 && scale.sizes() == zero_point.sizes() && scale.numel() == self.size(axis),
      "scale and zero-point should be vectors with an element for each of the ", self.size(axis),
      " channels");
  axis = wrap(axis, self);
  assert_all(is_between(zero_point, quant_min, quant_max),
             "`zero_point` must be between `quant_min` and `quant_max`.");
  const Tensor out = empty_as(self);
  const Tensor mask = empty_as(self, at::kBool);
  if (try_launch(aclnn::FakeQuantPerChannelAffineCachemask, self, scale, zero_point, axis,
                 quant_min, quant_max, out, mask))
    return {out, mask};
  return composed_fake_quantize(self, along(scale, axis, self), along(zero_point, axis, self),
                                quant_min, quant_max);
}

}  // namespace

ATEN_KERNELS {
  define("fake_quantize_per_tensor_affine_cachemask", fake_quantize_by_scalars);
  define("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", fake_quantize_per_tensor);
  define("fake_quantize_per_channel_affine_cachemask", fake_quantize_per_channel);
}

}  // namespace npu
