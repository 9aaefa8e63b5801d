// Creating PyTorch's quantized tensors, and reading them back.
#include <ATen/ops/q_per_channel_axis_native.h>
#include <ATen/ops/q_per_channel_scales_native.h>
#include <ATen/ops/q_per_channel_zero_points_native.h>
#include <ATen/ops/q_scale_native.h>
#include <ATen/ops/q_zero_point_native.h>
#include <ATen/ops/qscheme_native.h>
#include <ATen/quantized/Quantizer.h>

#include "csrc/dispatch/assertions.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/dimensions.h"
#include "csrc/stream/device.h"

namespace npu {
namespace {

Tensor int_repr_view(In quantized) {
  return alias_of(quantized, quantized.sizes(), quantized.strides(),
                  c10::toUnderlying(quantized.scalar_type()));
}

// Returns the scale and the zero point, shaped to broadcast with the tensor.
std::pair<Tensor, Tensor> quantization_parameters(In quantized) {
  if (quantized.qscheme() == at::kPerTensorAffine) {
    return {at::scalar_tensor(quantized.q_scale(), at::kFloat),
            at::scalar_tensor(quantized.q_zero_point(), at::kLong)};
  }
  const int64_t axis = quantized.q_per_channel_axis();
  return {along(quantized.q_per_channel_scales().to(at::kFloat), axis, quantized),
          along(quantized.q_per_channel_zero_points(), axis, quantized)};
}

Tensor quantize_with(In self, const at::QuantizerPtr& quantizer) {
  const ScalarType dtype = quantizer->scalar_type();
  TORCH_CHECK(self.scalar_type() == at::kFloat, "Quantize only works on Float Tensor, got ",
              self.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kQInt8 || dtype == at::kQUInt8 || dtype == at::kQInt32,
                              "The NPU cannot quantize to ", dtype);
  const DeviceScope scope(self.device().index());
  Tensor quantized = at::new_qtensor(self.sizes(), self.options().dtype(dtype), quantizer);
  const auto [scale, zero_point] = quantization_parameters(quantized);
  const int64_t span = int64_t{1} << (8 * quantized.itemsize());
  const int64_t quant_min = dtype == at::kQUInt8 ? 0 : -span / 2;
  assert_all(is_between(zero_point, quant_min, quant_min + span - 1),
             c10::str("zero_point is out of range for ", dtype));
  const Tensor steps = (self * scale.reciprocal()).round_().clamp_(-0x1p40, 0x1p40).to(at::kLong);
  int_repr_view(quantized).copy_((steps + zero_point).clamp_(quant_min, quant_min + span - 1));
  return quantized;
}

Tensor quantize_per_channel(In self, In scales, In zero_points, int64_t axis, ScalarType dtype) {
  TORCH_CHECK(axis >= 0 && scales.numel() == self.size(axis),
              "Expected a scale for each channel of axis ", axis, " of ", self.sizes());
  TORCH_CHECK_NOT_IMPLEMENTED(!zero_points.is_floating_point(),
                              "The NPU needs integer zero points");
  return quantize_with(self,
                       at::make_per_channel_affine_quantizer(scales, zero_points, axis, dtype));
}

Tensor dequantize(In self) {
  const auto [scale, zero_point] = quantization_parameters(self);
  return (int_repr_view(self).to(at::kLong) - zero_point).to(at::kFloat) * scale;
}

}  // namespace

ATEN_KERNELS {
  define(
      "quantize_per_tensor", +[](In self, double scale, int64_t zero_point, ScalarType dtype) {
        return quantize_with(self, at::make_per_tensor_affine_quantizer(scale, zero_point, dtype));
      });
  define("quantize_per_channel", quantize_per_channel);
}

TORCH_LIBRARY_IMPL(aten, QuantizedPrivateUse1, library) {
  library.impl("int_repr", +[](In self) { return int_repr_view(self).clone(); });
  library.impl("dequantize.self", dequantize);
  library.impl("qscheme", at::native::qscheme_quant);
  library.impl("q_scale", at::native::q_scale_quant);
  library.impl("q_zero_point", at::native::q_zero_point_quant);
  library.impl("q_per_channel_scales", at::native::q_per_channel_scales);
  library.impl("q_per_channel_zero_points", at::native::q_per_channel_zero_points);
  library.impl("q_per_channel_axis", at::native::q_per_channel_axis);
}

}  // namespace npu
