#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(RotaryPositionEmbedding, const aclTensor* x, const aclTensor* cos, const aclTensor* sin,
      int64_t mode, OUT aclTensor* out);
ACLNN(RotaryPositionEmbeddingV2, const aclTensor* x, const aclTensor* cos, const aclTensor* sin,
      int64_t mode, OPT const aclTensor* rotate, OUT aclTensor* out);
ACLNN(RotaryPositionEmbeddingGrad, const aclTensor* dy, const aclTensor* cos, const aclTensor* sin,
      OPT const aclTensor* xOptional, int64_t mode, OUT const aclTensor* dxOut,
      OPT OUT const aclTensor* dcosOut, OPT OUT const aclTensor* dsinOut);
ACLNN(ApplyRotaryPosEmb, INOUT aclTensor* queryRef, INOUT aclTensor* keyRef, const aclTensor* cos,
      const aclTensor* sin, int64_t layout);
ACLNN(ApplyRotaryPosEmbV2, INOUT aclTensor* queryRef, INOUT aclTensor* keyRef, const aclTensor* cos,
      const aclTensor* sin, int64_t layout, char* rotaryMode);
ACLNN(InterleaveRope, const aclTensor* x, const aclTensor* cos, const aclTensor* sin,
      OUT aclTensor* out);
ACLNN(RopeWithSinCosCache, const aclTensor* positions, const aclTensor* queryIn,
      const aclTensor* keyIn, const aclTensor* cosSinCache, OPT const aclIntArray* mropeSection,
      int64_t headSize, bool isNeoxStyle, OUT aclTensor* queryOut, OUT aclTensor* keyOut);
ACLNN(KvRmsNormRopeCache, const aclTensor* kv, const aclTensor* gamma, const aclTensor* cos,
      OPT const aclTensor* sin, const aclTensor* index, INOUT aclTensor* kCacheRef,
      INOUT aclTensor* ckvCacheRef, OPT const aclTensor* kRopeScaleOptional,
      OPT const aclTensor* cKvScaleOptional, OPT const aclTensor* kRopeOffsetOptional,
      OPT const aclTensor* cKvOffsetOptional, double epsilon, OPT char* cacheModeOptional,
      bool isOutputKv, OPT OUT const aclTensor* kRopeOut, OPT OUT const aclTensor* cKvOut);
ACLNN(GatherPaKvCache, const aclTensor* keyCache, const aclTensor* valueCache,
      const aclTensor* blockTables, const aclTensor* seqLens, INOUT aclTensor* keyRef,
      INOUT aclTensor* valueRef, OPT const aclTensor* seqOffsetOptional, char* cacheMode,
      bool isSeqLensCumsum);
ACLNN(ScatterPaKvCache, const aclTensor* key, INOUT aclTensor* keyCacheRef,
      const aclTensor* slotMapping, OPT const aclTensor* value, OPT INOUT aclTensor* valueCacheRef,
      OPT const aclTensor* compressLensOptional, OPT const aclTensor* compressSeqOffsetOptional,
      OPT const aclTensor* seqLensOptional, OPT char* cacheModeOptional,
      OPT char* scatterModeOptional, OPT const aclIntArray* stridesOptional,
      OPT const aclIntArray* offsetsOptional);

}  // namespace aclnn
