#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(FakeQuantPerTensorAffineCachemask, const aclTensor* self, const aclTensor* scale,
      const aclTensor* zeroPoint, float fakeQuantEnabled, int64_t quantMin, int64_t quantMax,
      OUT aclTensor* out, OUT aclTensor* mask);
ACLNN(FakeQuantPerChannelAffineCachemask, const aclTensor* self, const aclTensor* scale,
      const aclTensor* zeroPoint, int64_t axis, int64_t quantMin, int64_t quantMax,
      OUT aclTensor* out, OUT aclTensor* mask);

}  // namespace aclnn
