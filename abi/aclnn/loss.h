// The aclnn entries for losses.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// ATen's losses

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

// Fused cross entropy

ACLNN(CrossEntropyLoss, const aclTensor* input, const aclTensor* target,
      OPT const aclTensor* weightOptional, OPT char* reductionOptional, int64_t ignoreIndex,
      double labelSmoothing, double lseSquareScaleForZloss, bool returnZloss,
      OUT const aclTensor* lossOut, OUT const aclTensor* logProbOut, OUT const aclTensor* zlossOut,
      OUT const aclTensor* lseForZlossOut);
ACLNN(CrossEntropyLossGrad, const aclTensor* gradLoss, const aclTensor* logProb,
      const aclTensor* target, OPT const aclTensor* weightOptional,
      OPT const aclTensor* gradZlossOptional, OPT const aclTensor* lseForZlossOptional,
      OPT char* reductionOptional, int64_t ignoreIndex, double labelSmoothing,
      double lseSquareScaleForZloss, OUT const aclTensor* out);
ACLNN(FusedLinearOnlineMaxSum, const aclTensor* input, const aclTensor* weight,
      const aclTensor* target, int64_t vocabStartIndex, int64_t vocabEndIndex,
      OUT aclTensor* logitsMaxLocalOut, OUT aclTensor* sumExpLogitsLocalOut,
      OUT aclTensor* predictedLogitsLocalOut, OUT aclTensor* targetMaskOut,
      OUT aclTensor* maskedTargetOut, OPT OUT aclTensor* vocabParallelLogitsOutOptional);
ACLNN(FusedCrossEntropyLossWithMaxSum, const aclTensor* logitsMax, const aclTensor* sumExpLogits,
      const aclTensor* predictedLogits, float labelSmoothing, OPT const aclTensor* inputOptional,
      OPT const aclTensor* weightOptional, OPT const aclTensor* vocabParallelLogitsOptional,
      OUT aclTensor* lossOut, OPT OUT aclTensor* softMaxOutOptional);
ACLNN(FusedLinearCrossEntropyLossGrad, const aclTensor* grad, const aclTensor* input,
      const aclTensor* weight, const aclTensor* targetMask, const aclTensor* maskedTarget,
      float labelSmoothing, OPT const aclTensor* logitsMaxOptional,
      OPT const aclTensor* sumExpLogitsOptional, OPT const aclTensor* softmaxOptional,
      OUT aclTensor* inputGradOut, OUT aclTensor* weightGradOut);

}  // namespace aclnn
