#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(DenseLightningIndexerSoftmaxLse, DENSE const aclTensor* queryIndex,
      DENSE const aclTensor* keyIndex, DENSE const aclTensor* weight,
      OPT const aclIntArray* actualSeqLengthsQueryOptional,
      OPT const aclIntArray* actualSeqLengthsKeyOptional, OPT char* layoutOptional,
      int64_t sparseMode, int64_t preTokens, int64_t nextTokens,
      OUT DENSE const aclTensor* softmaxMaxOut, OUT DENSE const aclTensor* softmaxSumOut);
ACLNN(DenseLightningIndexerGradKLLoss, DENSE const aclTensor* query, DENSE const aclTensor* key,
      DENSE const aclTensor* queryIndex, DENSE const aclTensor* keyIndex,
      DENSE const aclTensor* weights, DENSE const aclTensor* softmaxMax,
      DENSE const aclTensor* softmaxSum, DENSE const aclTensor* softmaxMaxIndex,
      const aclTensor* softmaxSumIndex, OPT const aclTensor* queryRope,
      OPT const aclTensor* keyRope, OPT const aclIntArray* actualSeqLengthsQuery,
      OPT const aclIntArray* actualSeqLengthsKey, double scaleValue, char* layout,
      int64_t sparseMode, int64_t preTokens, int64_t nextTokens, OUT const aclTensor* dQueryIndex,
      OUT const aclTensor* dKeyIndex, OUT const aclTensor* dWeights, OUT const aclTensor* loss);
ACLNN(LightningIndexer, DENSE const aclTensor* query, const aclTensor* key,
      DENSE const aclTensor* weights, OPT DENSE const aclTensor* actualSeqLengthsQueryOptional,
      OPT DENSE const aclTensor* actualSeqLengthsKeyOptional,
      OPT DENSE const aclTensor* blockTableOptional, OPT char* layoutQueryOptional,
      OPT char* layoutKeyOptional, int64_t sparseCount, int64_t sparseMode, int64_t preTokens,
      int64_t nextTokens, bool returnValues, OUT const aclTensor* sparseIndicesOut,
      OPT OUT const aclTensor* sparseValuesOut);
ACLNN(SparseFlashAttention, DENSE const aclTensor* query, const aclTensor* key,
      const aclTensor* value, DENSE const aclTensor* sparseIndices,
      OPT DENSE const aclTensor* blockTableOptional,
      OPT DENSE const aclTensor* actualSeqLengthsQueryOptional,
      OPT DENSE const aclTensor* actualSeqLengthsKvOptional,
      OPT DENSE const aclTensor* queryRopeOptional, OPT const aclTensor* keyRopeOptional,
      double scaleValue, int64_t sparseBlockSizeOptional, OPT char* layoutQueryOptional,
      OPT char* layoutKvOptional, int64_t sparseMode, int64_t preTokens, int64_t nextTokens,
      int64_t attentionMode, bool returnSoftmaxLse, OUT const aclTensor* attentionOut,
      OPT OUT const aclTensor* softmaxMax, OPT OUT const aclTensor* softmaxSum);

}  // namespace aclnn
