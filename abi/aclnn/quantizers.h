#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(DynamicQuantV2, const aclTensor* x, OPT const aclTensor* smoothScalesOptional,
      OPT const aclTensor* groupIndexOptional, int64_t dstType, OUT const aclTensor* yOut,
      OUT const aclTensor* scaleOut, OPT OUT const aclTensor* offsetOut);
ACLNN(DynamicQuantV3, const aclTensor* x, OPT const aclTensor* smoothScalesOptional,
      OPT const aclTensor* groupIndexOptional, int64_t dstType, bool isSymmetrical,
      const char* quantMode, OUT const aclTensor* yOut, OUT const aclTensor* scaleOut,
      OPT OUT const aclTensor* offsetOut);
ACLNN(DynamicQuantV4, const aclTensor* x, OPT const aclTensor* smoothScalesOptional,
      OPT const aclTensor* groupIndexOptional, int64_t dstType, bool isSymmetrical,
      const char* quantMode, float dstTypeMax, OUT const aclTensor* yOut,
      OUT const aclTensor* scaleOut, OPT OUT const aclTensor* offsetOut);
ACLNN(Quantize, const aclTensor* x, const aclTensor* scales, OPT const aclTensor* zeroPoints,
      aclDataType dtype, int32_t axis, OUT aclTensor* out);
ACLNN(AscendQuantV3, const aclTensor* x, const aclTensor* scale, OPT const aclTensor* offset,
      bool sqrtMode, const char* roundMode, int32_t dstType, int32_t axis, OUT const aclTensor* y);
ACLNN(AscendAntiQuant, const aclTensor* x, const aclTensor* scale, OPT const aclTensor* offset,
      int64_t dstType, bool sqrtMode, OUT const aclTensor* y);
ACLNN(GroupQuant, const aclTensor* x, const aclTensor* scale, const aclTensor* groupIndex,
      OPT const aclTensor* offsetOptional, int32_t dstType, OUT aclTensor* y);

}  // namespace aclnn
