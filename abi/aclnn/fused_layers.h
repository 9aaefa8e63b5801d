#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(FFNV2, const aclTensor* x, const aclTensor* weight1, const aclTensor* weight2,
      OPT const aclIntArray* expertTokens, OPT const aclTensor* bias1, OPT const aclTensor* bias2,
      OPT const aclTensor* scale, OPT const aclTensor* offset, OPT const aclTensor* deqScale1,
      OPT const aclTensor* deqScale2, OPT const aclTensor* antiquantScale1,
      OPT const aclTensor* antiquantScale2, OPT const aclTensor* antiquantOffset1,
      OPT const aclTensor* antiquantOffset2, const char* activation, int64_t innerPrecise,
      bool tokensIndexFlag, OUT const aclTensor* y);
// As released. Previews before 8.5.0.alpha003 had other parameters under this name.
ACLNN(MlaPrologV3WeightNz, const aclTensor* tokenX, FRACTAL const aclTensor* weightDq,
      FRACTAL const aclTensor* weightUqQr, const aclTensor* weightUk,
      FRACTAL const aclTensor* weightDkvKr, const aclTensor* rmsnormGammaCq,
      const aclTensor* rmsnormGammaCkv, const aclTensor* ropeSin, const aclTensor* ropeCos,
      INOUT DENSE aclTensor* kvCacheRef, INOUT DENSE aclTensor* krCacheRef,
      OPT const aclTensor* cacheIndexOptional, OPT const aclTensor* dequantScaleXOptional,
      OPT const aclTensor* dequantScaleWDqOptional, OPT const aclTensor* dequantScaleWUqQrOptional,
      OPT const aclTensor* dequantScaleWDkvKrOptional, OPT const aclTensor* quantScaleCkvOptional,
      OPT const aclTensor* quantScaleCkrOptional, OPT const aclTensor* smoothScalesCqOptional,
      OPT const aclTensor* actualSeqLenOptional, OPT const aclTensor* kNopeClipAlphaOptional,
      double rmsnormEpsilonCq, double rmsnormEpsilonCkv, OPT char* cacheModeOptional,
      int64_t weightQuantMode, int64_t kvCacheQuantMode, int64_t queryQuantMode,
      int64_t ckvkrRepoMode, int64_t quantScaleRepoMode, int64_t tileSize, double qcQrScale,
      double kcScale, OUT const aclTensor* queryOut, OUT const aclTensor* queryRopeOut,
      OPT OUT const aclTensor* dequantScaleQNopeOutOptional,
      OPT OUT const aclTensor* queryNormOutOptional,
      OPT OUT const aclTensor* dequantScaleQNormOutOptional);

}  // namespace aclnn
