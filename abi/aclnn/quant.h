// The aclnn entries for quantization.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Fake quantization

ACLNN(FakeQuantPerTensorAffineCachemask, const aclTensor* self, const aclTensor* scale,
      const aclTensor* zeroPoint, float fakeQuantEnabled, int64_t quantMin, int64_t quantMax,
      OUT aclTensor* out, OUT aclTensor* mask);
ACLNN(FakeQuantPerChannelAffineCachemask, const aclTensor* self, const aclTensor* scale,
      const aclTensor* zeroPoint, int64_t axis, int64_t quantMin, int64_t quantMax,
      OUT aclTensor* out, OUT aclTensor* mask);

// Quantization by token, channel or tensor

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

// Quantization by block

ACLNN(DynamicMxQuant, const aclTensor* x, int64_t axis, OPT char* roundModeOptional,
      int64_t dstType, int64_t blocksize, int64_t scaleAlg, OUT const aclTensor* yOut,
      OUT const aclTensor* mxscaleOut);
ACLNN(DynamicMxQuantV2, const aclTensor* x, int64_t axis, OPT char* roundModeOptional,
      int64_t dstType, int64_t blocksize, int64_t scaleAlg, double dstTypeMax,
      OUT const aclTensor* yOut, OUT const aclTensor* mxscaleOut);
ACLNN(DynamicMxQuantV3, const aclTensor* x, int64_t axis, OPT char* roundModeOptional,
      int64_t dstType, int64_t blocksize, int64_t scaleAlg, double dstTypeMax, double maxLowBound,
      OUT const aclTensor* yOut, OUT const aclTensor* mxscaleOut);
ACLNN(GroupedDynamicMxQuant, const aclTensor* x, const aclTensor* groupIndex, const char* roundMode,
      int64_t dstType, int64_t blocksize, OUT const aclTensor* y, OUT const aclTensor* mxscale);
ACLNN(GroupedDynamicMxQuantV2, const aclTensor* x, const aclTensor* groupIndex,
      const char* roundMode, int64_t dstType, int64_t blocksize, int64_t scaleAlg,
      double dstTypeMax, OUT const aclTensor* y, OUT const aclTensor* mxscale);
ACLNN(DynamicDualLevelMxQuant, const aclTensor* x, OPT const aclTensor* smoothScaleOptional,
      OPT char* roundModeOptional, int64_t level0BlockSize, int64_t level1BlockSize,
      OUT const aclTensor* yOut, OUT const aclTensor* level0ScaleOut,
      OUT const aclTensor* level1ScaleOut);
ACLNN(DynamicBlockQuant, const aclTensor* x, double minScale, OPT char* roundModeOptional,
      int64_t dstType, int64_t rowBlockSize, int64_t colBlockSize, OUT const aclTensor* yOut,
      OUT const aclTensor* scaleOut);
ACLNN(DynamicBlockQuantV2, const aclTensor* x, double minScale, OPT char* roundModeOptional,
      int64_t dstType, int64_t rowBlockSize, int64_t colBlockSize, double dstTypeMax,
      OUT const aclTensor* yOut, OUT const aclTensor* scaleOut);
ACLNN(GroupedDynamicBlockQuant, const aclTensor* x, const aclTensor* groupList, double minScale,
      OPT char* roundModeOptional, int64_t dstType, int64_t rowBlockSize, int64_t colBlockSize,
      int64_t groupListType, OUT const aclTensor* yOut, OUT const aclTensor* scaleOut);
ACLNN(GroupedDynamicBlockQuantV2, const aclTensor* x, const aclTensor* groupList, double minScale,
      OPT char* roundModeOptional, int64_t dstType, int64_t rowBlockSize, int64_t colBlockSize,
      int64_t groupListType, double dstTypeMax, OUT const aclTensor* yOut,
      OUT const aclTensor* scaleOut);
ACLNN(RotateQuant, const aclTensor* x, const aclTensor* rotation, OPT const aclTensor* alpha,
      int64_t axis, OPT char* roundMode, int64_t scaleAlg, double dstTypeMax, bool trans,
      OUT aclTensor* yOut, OUT aclTensor* scaleOut);

}  // namespace aclnn
