#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(BatchNorm, const aclTensor* input, OPT const aclTensor* weight, OPT const aclTensor* bias,
      OPT INOUT aclTensor* runningMean, OPT INOUT aclTensor* runningVar, bool training,
      double momentum, double eps, OUT aclTensor* output, OPT OUT aclTensor* saveMean,
      OPT OUT aclTensor* saveInvstd);
ACLNN(BatchNormBackward, const aclTensor* gradOut, const aclTensor* input,
      OPT const aclTensor* weight, OPT const aclTensor* runningMean,
      OPT const aclTensor* runningVar, OPT const aclTensor* saveMean,
      OPT const aclTensor* saveInvstd, bool training, double eps, const aclBoolArray* outputMask,
      OPT OUT aclTensor* gradInput, OPT OUT aclTensor* gradWeight, OPT OUT aclTensor* gradBias);
ACLNN(LayerNorm, const aclTensor* input, const aclIntArray* normalizedShape,
      OPT const aclTensor* weightOptional, OPT const aclTensor* biasOptional, double eps,
      OUT aclTensor* out, OPT OUT aclTensor* meanOutOptional, OPT OUT aclTensor* rstdOutOptional);
ACLNN(LayerNormBackward, const aclTensor* gradOut, const aclTensor* input,
      const aclIntArray* normalizedShape, const aclTensor* mean, const aclTensor* rstd,
      OPT const aclTensor* weightOptional, OPT const aclTensor* biasOptional,
      const aclBoolArray* outputMask, OPT OUT aclTensor* gradInputOut,
      OPT OUT aclTensor* gradWeightOut, OPT OUT aclTensor* gradBiasOut);
ACLNN(GroupNorm, const aclTensor* self, OPT const aclTensor* gamma, OPT const aclTensor* beta,
      int64_t N, int64_t C, int64_t HxW, int64_t group, double eps, OUT aclTensor* out,
      OUT aclTensor* meanOut, OUT aclTensor* rstdOut);
ACLNN(GroupNormBackward, const aclTensor* gradOut, const aclTensor* input, const aclTensor* mean,
      const aclTensor* rstd, OPT const aclTensor* gamma, int64_t N, int64_t C, int64_t HxW,
      int64_t group, const aclBoolArray* outputMask, OPT OUT aclTensor* gradInput,
      OPT OUT aclTensor* gradGammaOut, OPT OUT aclTensor* gradBetaOut);
ACLNN(RmsNorm, const aclTensor* x, const aclTensor* gamma, double epsilon,
      OUT const aclTensor* yOut, OUT const aclTensor* rstdOut);
ACLNN(RmsNormGrad, const aclTensor* dy, const aclTensor* x, const aclTensor* rstd,
      const aclTensor* gamma, OUT const aclTensor* dxOut, OUT const aclTensor* dgammaOut);
ACLNN(FastLayerNorm, const aclTensor* input, const aclIntArray* normalizedShape,
      OPT const aclTensor* weightOptional, OPT const aclTensor* biasOptional, double eps,
      OUT aclTensor* out, OPT OUT aclTensor* meanOutOptional, OPT OUT aclTensor* rstdOutOptional);
ACLNN(BatchNormStats, const aclTensor* input, double eps, OUT aclTensor* mean,
      OUT aclTensor* invstd);
ACLNN(BatchNormElemt, const aclTensor* input, OPT const aclTensor* weight,
      OPT const aclTensor* bias, aclTensor* mean, aclTensor* invstd, double eps,
      OUT aclTensor* output);
ACLNN(BatchNormGatherStatsWithCounts, const aclTensor* input, const aclTensor* mean,
      const aclTensor* invstd, OPT INOUT aclTensor* runningMean, OPT INOUT aclTensor* runningVar,
      double momentum, double eps, const aclTensor* counts, OUT aclTensor* meanAll,
      OUT aclTensor* invstdAll);
ACLNN(BatchNormReduceBackward, const aclTensor* gradOut, const aclTensor* input,
      const aclTensor* mean, const aclTensor* invstd, OPT const aclTensor* weight, bool inputG,
      bool weightG, bool biasG, OPT OUT aclTensor* sumDy, OPT OUT aclTensor* sumDyXmu,
      OPT OUT aclTensor* gradWeight, OPT OUT aclTensor* gradBias);
ACLNN(BatchNormElemtBackward, const aclTensor* gradOut, const aclTensor* input,
      const aclTensor* mean, const aclTensor* invstd, OPT const aclTensor* weight,
      const aclTensor* sumDy, const aclTensor* sumDyXmu, aclTensor* counter,
      OUT aclTensor* gradInput);

}  // namespace aclnn
