// Fake quantization, for quantization-aware training.
#include "abi/aclnn/quant.h"

#include "emulator/opapi/kernel.h"

namespace emu {

KERNEL(FakeQuantPerTensorAffineCachemask,
       [](In self, In scale, In zero_point, float enabled, int64_t quant_min, int64_t quant_max,
          Out out, Out mask) {
         if (enabled < 1) return store(out, mask, {self, at::ones_like(mask)});
         store(out, mask,
               at::fake_quantize_per_tensor_affine_cachemask(
                   self, scale.item<double>(), zero_point.item<int64_t>(), quant_min, quant_max));
       });
KERNEL(FakeQuantPerChannelAffineCachemask,
       [](In self, In scale, In zero_point, int64_t axis, int64_t quant_min, int64_t quant_max,
          Out out, Out mask) {
         store(out, mask,
               at::fake_quantize_per_channel_affine_cachemask(self, widened(scale), zero_point,
                                                              axis, quant_min, quant_max));
       });

}  // namespace emu
