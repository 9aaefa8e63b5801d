// The aclnn entries for optimizers.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(ApplyAdamWV2, INOUT aclTensor* varRef, INOUT aclTensor* mRef, INOUT aclTensor* vRef,
      OPT INOUT aclTensor* maxGradNormOptionalRef, const aclTensor* grad,
      DENSE const aclTensor* step, float lr, float beta1, float beta2, float weightDecay, float eps,
      bool amsgrad, bool maximize);
ACLNN(ForeachNonFiniteCheckAndUnscale, DENSE INOUT const aclTensorList* scaledGrads,
      DENSE INOUT const aclTensor* foundInf, const aclTensor* invScale);
ACLNN(AmpUpdateScale, DENSE const aclTensor* currentScale, DENSE const aclTensor* growthTracker,
      DENSE const aclTensor* foundInf, double growthFactor, double backoffFactor,
      int64_t growthInterval, DENSE OUT const aclTensor* updatedScale,
      DENSE OUT const aclTensor* updatedGrowthTracker);

}  // namespace aclnn
