#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
