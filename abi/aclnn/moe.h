// The aclnn entries for mixture-of-experts (MoE) layers.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Gating

ACLNN(MoeGatingTopK, const aclTensor* x, OPT const aclTensor* biasOptional, int64_t k,
      int64_t kGroup, int64_t groupCount, int64_t groupSelectMode, int64_t renorm, int64_t normType,
      bool outFlag, double routedScalingFactor, double eps, OUT const aclTensor* yOut,
      OUT const aclTensor* expertIdxOut, OUT const aclTensor* outOut);
ACLNN(MoeGatingTopKSoftmax, const aclTensor* x, OPT const aclTensor* finishedOptional, int64_t k,
      OUT const aclTensor* yOut, OUT const aclTensor* expertIdxOut, OUT const aclTensor* rowIdxOut);
ACLNN(MoeUpdateExpert, const aclTensor* expertIds, const aclTensor* eplbTable,
      OPT const aclTensor* expertScalesOptional, OPT const aclTensor* pruningThresholdOptional,
      OPT const aclTensor* activeMaskOptional, int64_t localRankId, int64_t worldSize,
      int64_t balanceMode, OUT aclTensor* balancedExpertIds, OUT aclTensor* balancedActiveMask);

// Permuting tokens

ACLNN(MoeTokenPermute, const aclTensor* tokens, const aclTensor* indices, int64_t numOutTokens,
      bool paddedMode, OUT const aclTensor* permuteTokensOut,
      OUT const aclTensor* sortedIndicesOut);
ACLNN(MoeTokenPermuteGrad, const aclTensor* permutedOutputGrad, const aclTensor* sortedIndices,
      int64_t numTopk, bool paddedMode, OUT aclTensor* out);
ACLNN(MoeTokenUnpermute, const aclTensor* permutedTokens, const aclTensor* sortedIndices,
      OPT const aclTensor* probsOptional, bool paddedMode,
      OPT const aclIntArray* restoreShapeOptional, OUT aclTensor* out);
ACLNN(MoeTokenUnpermuteGrad, OPT const aclTensor* permuteTokens,
      const aclTensor* unpermutedTokensGrad, const aclTensor* sortedIndices,
      OPT const aclTensor* probsOptional, bool paddedMode,
      OPT const aclIntArray* restoreShapeOptional, OUT aclTensor* permutedTokensGradOut,
      OUT aclTensor* probsGradOut);
ACLNN(MoeTokenPermuteWithRoutingMap, const aclTensor* tokens, const aclTensor* routingMap,
      OPT const aclTensor* probsOptional, int64_t numOutTokens, bool dropAndPad,
      OUT aclTensor* permuteTokensOut, OPT OUT aclTensor* permuteProbsOutOptional,
      OUT aclTensor* sortedIndicesOut);
ACLNN(MoeTokenPermuteWithRoutingMapGrad, const aclTensor* permutedTokenOutputGrad,
      OPT const aclTensor* permutedProbsOutputGradOptional, const aclTensor* sortedIndices,
      OPT const aclTensor* routingMapOptional, int64_t numExperts, int64_t tokensNum,
      bool dropAndPad, OUT aclTensor* tokensGradOut, OPT OUT aclTensor* probsGradOutOptional);
ACLNN(MoeTokenUnpermuteWithRoutingMap, const aclTensor* permutedTokens,
      const aclTensor* sortedIndices, OPT const aclTensor* routingMapOptional,
      OPT const aclTensor* probsOptional, bool paddedMode,
      OPT const aclIntArray* restoreShapeOptional, OUT aclTensor* unpermutedTokens,
      OUT aclTensor* outIndex, OUT aclTensor* permuteTokenId, OPT OUT aclTensor* permuteProbs);
ACLNN(MoeFinalizeRoutingV2, const aclTensor* expandedX, const aclTensor* expandedRowIdx,
      OPT const aclTensor* x1Optional, OPT const aclTensor* x2Optional,
      OPT const aclTensor* biasOptional, OPT const aclTensor* scalesOptional,
      OPT const aclTensor* expertIdxOptional, int64_t dropPadMode, OUT const aclTensor* out);

// Routing

ACLNN(MoeInitRouting, const aclTensor* x, const aclTensor* rowIdx, const aclTensor* expertIdx,
      int64_t activeNum, OUT const aclTensor* expandedXOut, OUT const aclTensor* expandedRowIdxOut,
      OUT const aclTensor* expandedExpertIdxOut);
ACLNN(MoeInitRoutingV3, const aclTensor* x, const aclTensor* expertIdx,
      OPT const aclTensor* scaleOptional, OPT const aclTensor* offsetOptional, int64_t activeNum,
      int64_t expertCapacity, int64_t expertNum, int64_t dropPadMode, int64_t expertTokensNumType,
      bool expertTokensNumFlag, int64_t quantMode, OPT const aclIntArray* activeExpertRangeOptional,
      int64_t rowIdxType, OUT const aclTensor* expandedXOut, OUT const aclTensor* expandedRowIdxOut,
      OUT const aclTensor* expertTokensCountOrCumsumOut, OUT const aclTensor* expandedScaleOut);
ACLNN(MoeComputeExpertTokens, const aclTensor* sortedExperts, int64_t numExperts,
      OUT const aclTensor* out);

}  // namespace aclnn
