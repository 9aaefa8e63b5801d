#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
