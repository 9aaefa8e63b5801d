#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(NLLLoss, const aclTensor* self, const aclTensor* target, const aclTensor* weight,
      int64_t reduction, int64_t ignoreIndex, OUT aclTensor* out, OUT aclTensor* totalWeightOut);
ACLNN(NLLLossBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,
      const aclTensor* weight, int64_t reduction, int64_t ignoreIndex, const aclTensor* totalWeight,
      OUT aclTensor* out);
ACLNN(NLLLoss2d, const aclTensor* self, const aclTensor* target, const aclTensor* weight,
      int64_t reduction, int64_t ignoreIndex, OUT aclTensor* out, OUT aclTensor* totalWeightOut);
ACLNN(NLLLoss2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* target, const aclTensor* weight, int64_t reduction, int64_t ignoreIndex,
      aclTensor* totalWeight, OUT aclTensor* out);
ACLNN(MseLoss, const aclTensor* self, const aclTensor* target, int64_t reduction,
      OUT aclTensor* out);
ACLNN(MseLossBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,
      int64_t reduction, OUT aclTensor* out);
ACLNN(BinaryCrossEntropy, const aclTensor* self, const aclTensor* target,
      OPT const aclTensor* weight, int64_t reduction, OUT aclTensor* out);
ACLNN(BinaryCrossEntropyBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* target, OPT const aclTensor* weightOptional, int64_t reduction,
      OUT aclTensor* out);
ACLNN(BinaryCrossEntropyWithLogits, const aclTensor* self, const aclTensor* target,
      OPT const aclTensor* weightOptional, OPT const aclTensor* posWeightOptional,
      int64_t reduction, OUT aclTensor* out);
ACLNN(BinaryCrossEntropyWithLogitsBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* target, OPT const aclTensor* weightOptional,
      OPT const aclTensor* posWeightOptional, int64_t reduction, OUT aclTensor* out);
ACLNN(CtcLoss, const aclTensor* logProbs, const aclTensor* targets, const aclIntArray* inputLengths,
      const aclIntArray* targetlengths, int64_t blank, bool zeroInfinity,
      OUT aclTensor* negLogLikelihoodOut, OUT aclTensor* logAlphaOut);
ACLNN(CtcLossBackward, const aclTensor* gradOut, const aclTensor* logProbs,
      const aclTensor* targets, const aclIntArray* inputLengths, const aclIntArray* targetLengths,
      const aclTensor* negLogLikelihood, const aclTensor* logAlpha, int64_t blank,
      bool zeroInfinity, OUT aclTensor* out);
ACLNN(KlDiv, const aclTensor* self, const aclTensor* target, int64_t reduction, bool logTarget,
      OUT aclTensor* out);
ACLNN(KlDivBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,
      int64_t reduction, bool logTarget, OUT aclTensor* out);
ACLNN(KlDivTargetBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* target, int64_t reduction, bool logTarget, OUT aclTensor* gradTarget);
ACLNN(L1Loss, const aclTensor* self, const aclTensor* target, int64_t reduction,
      OUT aclTensor* out);
ACLNN(L1LossBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,
      int64_t reduction, OUT aclTensor* gradInput);
ACLNN(MultilabelMarginLoss, const aclTensor* self, const aclTensor* target, int64_t reduction,
      OUT aclTensor* out, OUT aclTensor* isTarget);
ACLNN(SmoothL1Loss, const aclTensor* self, const aclTensor* target, int64_t reduction, float beta,
      OUT aclTensor* result);
ACLNN(SmoothL1LossBackward, const aclTensor* gradOut, const aclTensor* self,
      const aclTensor* target, int64_t reduction, float beta, OUT aclTensor* gradInput);
ACLNN(SoftMarginLoss, const aclTensor* self, const aclTensor* target, int64_t reduction,
      OUT aclTensor* out);
ACLNN(SoftMarginLossBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* target, int64_t reduction, OUT aclTensor* out);

}  // namespace aclnn
