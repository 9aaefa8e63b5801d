// The aclnn entries for normalization.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Batch, layer and group norm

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

// RMS norm and fused norms

ACLNN(AddRmsNorm, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double epsilon,
      OUT aclTensor* yOut, OPT OUT aclTensor* rstdOut, OPT OUT aclTensor* xOut);
ACLNN(GemmaRmsNorm, const aclTensor* x, const aclTensor* gamma, double epsilon,
      OUT const aclTensor* yOut, OUT const aclTensor* rstdOut);
ACLNN(AddRmsNormQuant, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      const aclTensor* scales1, OPT const aclTensor* scales2Optional,
      OPT const aclTensor* zeroPoints1Optional, OPT const aclTensor* zeroPoints2Optional,
      int64_t axis, double epsilon, bool divMode, OUT aclTensor* y1Out, OUT aclTensor* y2Out,
      OUT aclTensor* xOut);
ACLNN(AddRmsNormQuantV2, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      const aclTensor* scales1, OPT const aclTensor* scales2Optional,
      OPT const aclTensor* zeroPoints1Optional, OPT const aclTensor* zeroPoints2Optional,
      OPT const aclTensor* betaOptional, int64_t axis, double epsilon, bool divMode,
      OUT aclTensor* y1Out, OUT aclTensor* y2Out, OPT OUT aclTensor* xOut,
      OPT OUT aclTensor* rmsNormOut);
ACLNN(AddRmsNormDynamicQuantV2, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      OPT const aclTensor* smoothScale1Optional, OPT const aclTensor* smoothScale2Optional,
      OPT const aclTensor* betaOptional, double epsilon, OPT const aclBoolArray* outputMask,
      OUT aclTensor* y1Out, OUT aclTensor* y2Out, OUT aclTensor* xOut, OUT aclTensor* scale1Out,
      OUT aclTensor* scale2Out);
ACLNN(RmsNormQuant, const aclTensor* x, const aclTensor* gamma, const aclTensor* beta,
      const aclTensor* scale, const aclTensor* offset, double epsilon, OUT aclTensor* y);
ACLNN(GroupNormSilu, const aclTensor* self, OPT const aclTensor* gamma, OPT const aclTensor* beta,
      int64_t group, double eps, OUT aclTensor* out, OUT aclTensor* meanOut,
      OUT aclTensor* rstdOut);
ACLNN(GroupNormSwish, const aclTensor* x, const aclTensor* gamma, const aclTensor* beta,
      int64_t numGroups, OPT char* dataFormatOptional, double eps, bool activateSwish,
      double swishScale, OUT const aclTensor* yOut, OUT const aclTensor* meanOut,
      OUT const aclTensor* rstdOut);
ACLNN(GroupNormSwishGrad, const aclTensor* dy, const aclTensor* mean, const aclTensor* rstd,
      const aclTensor* x, const aclTensor* gamma, const aclTensor* beta, int64_t numGroups,
      OPT char* dataFormatOptional, double swishScale, bool dgammaIsRequire, bool dbetaIsRequire,
      OUT const aclTensor* dxOut, OUT const aclTensor* dgammaOut, OUT const aclTensor* dbetaOut);

}  // namespace aclnn
