// The aclnn entries for recurrent layers.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(RecurrentGatedDeltaRule, const aclTensor* query, const aclTensor* key, const aclTensor* value,
      const aclTensor* beta, INOUT DENSE aclTensor* stateRef, const aclTensor* actualSeqLengths,
      const aclTensor* ssmStateIndices, OPT const aclTensor* g, OPT const aclTensor* gk,
      OPT const aclTensor* numAcceptedTokens, float scaleValue, OUT aclTensor* out);
ACLNN(ChunkGatedDeltaRule, const aclTensor* query, const aclTensor* key, const aclTensor* value,
      const aclTensor* beta, const aclTensor* initialState, const aclTensor* actualSeqLengths,
      OPT const aclTensor* gOptional, float scaleValue, OUT const aclTensor* out,
      OUT const aclTensor* finalState);

}  // namespace aclnn
