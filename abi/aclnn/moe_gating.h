#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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

}  // namespace aclnn
