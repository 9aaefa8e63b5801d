// Fake quantization, for quantization-aware training.
#include "abi/aclnn/quant.h"

#include "emulator/opapi/kernel.h"

namespace emu {
namespace {

// The scale and the zero point broadcast with self. The card converts a NaN to the integer 0.
void fake_quantize(In self, In scale, In zero_point, int64_t quant_min, int64_t quant_max, Out out,
                   Out mask) {
  const Tensor step = scale.to(at::kFloat);
  const Tensor zero = zero_point.to(at::kFloat);
  const Tensor scaled = widened(self) * step.reciprocal();
  const Tensor levels = zero_point.is_floating_point() ? (scaled + zero).nan_to_num_().round_()
                                                       : scaled.nan_to_num().round_().add_(zero);
  const Tensor kept = levels.clamp(quant_min, quant_max).masked_fill_(self.isnan(), 0);
  // The mask compares in the operands' common dtype.
  const ScalarType common = at::promote_types(self.scalar_type(), scale.scalar_type());
  const Tensor compared = levels.to(common);
  const auto bound = [&](int64_t value) { return at::scalar_tensor(value, at::kFloat).to(common); };
  store(mask, (compared >= bound(quant_min)) & (compared <= bound(quant_max)));
  store(out, ((kept - zero) * step).to(common));
}

}  // namespace

KERNEL(FakeQuantPerTensorAffineCachemask, [](In self, In scale, In zero_point, float enabled,
                                             int64_t quant_min, int64_t quant_max, Out out,
                                             Out mask) {
  if (enabled < 1) return store(out, mask, {self, at::ones_like(mask)});
  fake_quantize(self, scale.reshape({}), zero_point.reshape({}), quant_min, quant_max, out, mask);
});
KERNEL(FakeQuantPerChannelAffineCachemask,
       [](In self, In scale, In zero_point, int64_t axis, int64_t quant_min, int64_t quant_max,
          Out out, Out mask) {
         at::DimVector shape(self.dim(), 1);
         if (self.dim() > 0) shape[c10::maybe_wrap_dim(axis, self.dim())] = scale.numel();
         fake_quantize(self, scale.reshape(shape), zero_point.reshape(shape), quant_min, quant_max,
                       out, mask);
       });

}  // namespace emu
