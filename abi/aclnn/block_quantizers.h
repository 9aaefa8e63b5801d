#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
