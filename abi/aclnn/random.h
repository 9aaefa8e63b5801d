// The aclnn entries for random numbers and sampling.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Random numbers

ACLNN(InplaceUniform, OUT const aclTensor* selfRef, double from, double to, uint64_t seed,
      uint64_t offset);
ACLNN(InplaceNormal, OUT const aclTensor* selfRef, float mean, float std, int64_t seed,
      int64_t offset);
ACLNN(InplaceRandom, OUT const aclTensor* selfRef, int64_t from, int64_t to, int64_t seed,
      int64_t offset);
ACLNN(InplaceBernoulli, OUT const aclTensor* selfRef, const aclScalar* prob, int64_t seed,
      int64_t offset);
ACLNN(InplaceBernoulliTensor, OUT const aclTensor* selfRef, const aclTensor* prob, int64_t seed,
      int64_t offset);
ACLNN(Multinomial, const aclTensor* self, int64_t numsamples, bool replacement, int64_t seed,
      int64_t offset, OUT aclTensor* out);
ACLNN(Randperm, int64_t n, int64_t seed, int64_t offset, OUT aclTensor* out);
ACLNN(DropoutGenMaskV2, const aclIntArray* shape, double prob, int64_t seed, int64_t offset,
      aclDataType probDataType, OUT aclTensor* out);
ACLNN(DropoutDoMask, const aclTensor* self, const aclTensor* mask, double prob, OUT aclTensor* out);
ACLNN(RReluWithNoise, const aclTensor* self, INOUT const aclTensor* noise, const aclScalar* lower,
      const aclScalar* upper, bool training, int64_t seed, int64_t offset, OUT aclTensor* out);
ACLNN(InplaceRReluWithNoise, INOUT const aclTensor* self, INOUT const aclTensor* noise,
      const aclScalar* lower, const aclScalar* upper, bool training, int64_t seed, int64_t offset);
ACLNN(SimThreadExponential, INOUT aclTensor* selfRef, int64_t count, double lambda, int64_t seed,
      int64_t offset);
ACLNN(NormalFloatFloat, float mean, float std, int64_t seed, int64_t offset, OUT aclTensor* out);
ACLNN(NormalFloatTensor, float mean, const aclTensor* std, int64_t seed, int64_t offset,
      OUT aclTensor* out);
ACLNN(NormalTensorFloat, const aclTensor* mean, float std, int64_t seed, int64_t offset,
      OUT aclTensor* out);
ACLNN(NormalTensorTensor, const aclTensor* mean, const aclTensor* std, int64_t seed, int64_t offset,
      OUT aclTensor* out);

// These read the seed and the offset from the device, and add the last argument to the offset.
ACLNN(InplaceUniformTensor, OUT const aclTensor* selfRef, double from, double to,
      const aclTensor* seedTensor, const aclTensor* offsetTensor, uint64_t offset);
ACLNN(InplaceNormalTensor, OUT const aclTensor* selfRef, float mean, float std,
      const aclTensor* seedTensor, const aclTensor* offsetTensor, int64_t offset);
ACLNN(InplaceRandomTensor, OUT const aclTensor* selfRef, int64_t from, int64_t to,
      const aclTensor* seedTensor, const aclTensor* offsetTensor, int64_t offset);
ACLNN(MultinomialTensor, const aclTensor* self, int64_t numsamples, bool replacement,
      const aclTensor* seedTensor, const aclTensor* offsetTensor, int64_t offset,
      OUT aclTensor* out);
ACLNN(DropoutGenMaskV2Tensor, const aclIntArray* shape, double prob, const aclTensor* seedTensor,
      const aclTensor* offsetTensor, int64_t offset, aclDataType probDataType, OUT aclTensor* out);

// Token sampling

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
