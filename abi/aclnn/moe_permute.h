#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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

}  // namespace aclnn
