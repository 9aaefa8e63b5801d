#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(ApplyTopKTopP, const aclTensor* logits, OPT const aclTensor* p, OPT const aclTensor* k,
      OUT aclTensor* out);
ACLNN(TopKTopPSampleV2, const aclTensor* logits, const aclTensor* topK, const aclTensor* topP,
      OPT const aclTensor* q, OPT const aclTensor* minPs, double eps, bool isNeedLogits,
      int64_t topKGuess, int64_t ksMax, bool inputIsLogits, bool isNeedSampleResult,
      OUT const aclTensor* logitsSelectIdx, OUT const aclTensor* logitsTopKPSelect,
      OUT const aclTensor* logitsIdx, OUT const aclTensor* logitsSortMasked);
ACLNN(AdvanceStep, INOUT DENSE const aclTensor* inputTokens, DENSE const aclTensor* sampledTokenIds,
      INOUT DENSE const aclTensor* inputPositions, INOUT DENSE const aclTensor* seqLens,
      INOUT DENSE const aclTensor* slotMapping, DENSE const aclTensor* blockTables, int64_t numSeqs,
      int64_t numQueries, int64_t blockSize);
ACLNN(AdvanceStepV2, INOUT DENSE const aclTensor* inputTokens,
      DENSE const aclTensor* sampledTokenIds, INOUT DENSE const aclTensor* inputPositions,
      INOUT DENSE const aclTensor* seqLens, INOUT DENSE const aclTensor* slotMapping,
      DENSE const aclTensor* blockTables, DENSE const aclTensor* specToken,
      DENSE const aclTensor* acceptedNum, int64_t numSeqs, int64_t numQueries, int64_t blockSize);

}  // namespace aclnn
