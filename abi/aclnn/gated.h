#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(SwiGlu, const aclTensor* x, int64_t dim, OUT const aclTensor* out);
ACLNN(SwiGluGrad, const aclTensor* yGrad, const aclTensor* x, int64_t dim,
      OUT const aclTensor* out);
ACLNN(ClippedSwiglu, const aclTensor* x, OPT const aclTensor* groupIndexOptional, int64_t dim,
      double alpha, double limit, double bias, bool interleaved, OUT const aclTensor* out);
ACLNN(GeluMul, const aclTensor* input, OPT char* approximateOptional, OUT const aclTensor* out);
ACLNN(SwiGluQuantV2, const aclTensor* x, OPT const aclTensor* smoothScalesOptional,
      OPT const aclTensor* offsetsOptional, OPT const aclTensor* groupIndexOptional,
      bool activateLeft, OPT char* quantModeOptional, int64_t groupListType, int64_t dstType,
      OUT const aclTensor* yOut, OUT const aclTensor* scaleOut);
ACLNN(DequantSwigluQuantV2, const aclTensor* x, OPT const aclTensor* weightScaleOptional,
      OPT const aclTensor* activationScaleOptional, OPT const aclTensor* biasOptional,
      OPT const aclTensor* quantScaleOptional, OPT const aclTensor* quantOffsetOptional,
      OPT const aclTensor* groupIndexOptional, bool activateLeft, OPT char* quantModeOptional,
      int64_t dstType, OPT char* roundModeOptional, int64_t activateDim, int64_t swigluMode,
      double clampLimit, double gluAlpha, double gluBias, OUT const aclTensor* yOut,
      OUT const aclTensor* scaleOut);
ACLNN(ScaledMaskedSoftmax, const aclTensor* x, const aclTensor* mask, double scale,
      bool fixedTriuMask, OUT aclTensor* y);
ACLNN(ScaledMaskedSoftmaxBackward, const aclTensor* gradOutput, const aclTensor* y,
      const aclTensor* mask, double scale, bool fixTriuMask, OUT aclTensor* out);

}  // namespace aclnn
