#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(TransQuantParamV2, const aclTensor* scale, OPT const aclTensor* offset,
      OUT const aclTensor* out);
ACLNN(TransQuantParamV3, const aclTensor* scale, OPT const aclTensor* offset, int64_t roundMode,
      OUT const aclTensor* out);
ACLNN(QuantMatmulV5, const aclTensor* x1, const aclTensor* x2, OPT const aclTensor* x1Scale,
      const aclTensor* x2Scale, OPT const aclTensor* yScale, OPT const aclTensor* x1Offset,
      OPT const aclTensor* x2Offset, OPT const aclTensor* yOffset, OPT const aclTensor* bias,
      bool transposeX1, bool transposeX2, int64_t groupSize, OUT aclTensor* out);
ACLNN(QuantMatmulWeightNz, const aclTensor* x1, FRACTAL const aclTensor* x2,
      OPT const aclTensor* x1Scale, const aclTensor* x2Scale, OPT const aclTensor* yScale,
      OPT const aclTensor* x1Offset, OPT const aclTensor* x2Offset, OPT const aclTensor* yOffset,
      OPT const aclTensor* bias, bool transposeX1, bool transposeX2, int64_t groupSize,
      OUT aclTensor* out);
ACLNN(FusedQuantMatmul, const aclTensor* x1, const aclTensor* x2, const aclTensor* x1Scale,
      const aclTensor* x2Scale, OPT const aclTensor* yScaleOptional,
      OPT const aclTensor* x1OffsetOptional, OPT const aclTensor* x2OffsetOptional,
      OPT const aclTensor* yOffsetOptional, OPT const aclTensor* biasOptional,
      OPT const aclTensor* x3Optional, const char* fusedOpType, int64_t groupSizeOptional,
      OUT aclTensor* out);
ACLNN(FusedQuantMatmulWeightNz, const aclTensor* x1, FRACTAL const aclTensor* x2,
      const aclTensor* x1Scale, const aclTensor* x2Scale, OPT const aclTensor* yScaleOptional,
      OPT const aclTensor* x1OffsetOptional, OPT const aclTensor* x2OffsetOptional,
      OPT const aclTensor* yOffsetOptional, OPT const aclTensor* biasOptional,
      OPT const aclTensor* x3Optional, const char* fusedOpType, int64_t groupSizeOptional,
      OUT aclTensor* out);
ACLNN(QuantMatmulReduceSumWeightNz, const aclTensor* x1, FRACTAL const aclTensor* x2,
      const aclTensor* x1Scale, const aclTensor* x2Scale, OPT const aclTensor* yScale,
      OPT const aclTensor* x1Offset, OPT const aclTensor* x2Offset, OPT const aclTensor* yOffset,
      OPT const aclTensor* bias, bool transposeX1, bool transposeX2, int64_t groupSize,
      const aclIntArray* dims, bool keepDims, OUT aclTensor* out);
ACLNN(QuantBatchMatmulInplaceAdd, const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* x1ScaleOptional, const aclTensor* x2Scale, INOUT aclTensor* yRef,
      bool transposeX1, bool transposeX2, int64_t groupSize);
ACLNN(WeightQuantBatchMatmulV2, const aclTensor* x, const aclTensor* weight,
      const aclTensor* antiquantScale, OPT const aclTensor* antiquantOffsetOptional,
      OPT const aclTensor* quantScaleOptional, OPT const aclTensor* quantOffsetOptional,
      OPT const aclTensor* biasOptional, int32_t antiquantGroupSize, OUT const aclTensor* y);
ACLNN(WeightQuantBatchMatmulV3, const aclTensor* x, const aclTensor* weight,
      const aclTensor* antiquantScale, OPT const aclTensor* antiquantOffsetOptional,
      OPT const aclTensor* quantScaleOptional, OPT const aclTensor* quantOffsetOptional,
      OPT const aclTensor* biasOptional, int32_t antiquantGroupSize, int32_t innerPrecise,
      OUT const aclTensor* y);
ACLNN(WeightQuantBatchMatmulNz, const aclTensor* x, FRACTAL const aclTensor* weight,
      const aclTensor* antiquantScale, OPT const aclTensor* antiquantOffsetOptional,
      OPT const aclTensor* quantScaleOptional, OPT const aclTensor* quantOffsetOptional,
      OPT const aclTensor* biasOptional, int32_t antiquantGroupSize, OUT const aclTensor* y);
ACLNN(TransposeBatchMatMul, const aclTensor* x1, const aclTensor* x2, OPT const aclTensor* bias,
      OPT const aclTensor* scale, const aclIntArray* permX1, const aclIntArray* permX2,
      const aclIntArray* permY, int8_t cubeMathType, int32_t batchSplitFactor, OUT aclTensor* out);
ACLNN(TransposeBatchMatMulWeightNz, const aclTensor* x1, FRACTAL const aclTensor* x2,
      OPT const aclTensor* bias, OPT const aclTensor* scale, const aclIntArray* permX1,
      const aclIntArray* permX2, const aclIntArray* permY, int8_t cubeMathType,
      int32_t batchSplitFactor, OUT aclTensor* out);
ACLNN(TransposeQuantBatchMatMul, const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* bias, OPT const aclTensor* x1Scale, const aclTensor* x2Scale,
      int32_t dtype, int64_t groupSize, const aclIntArray* permX1, const aclIntArray* permX2,
      const aclIntArray* permY, int32_t batchSplitFactor, OUT aclTensor* out);
ACLNN(TransposeQuantBatchMatMulWeightNz, const aclTensor* x1, FRACTAL const aclTensor* x2,
      OPT const aclTensor* bias, const aclTensor* x1Scale, const aclTensor* x2Scale, int32_t dtype,
      int64_t groupSize, const aclIntArray* permX1, const aclIntArray* permX2,
      const aclIntArray* permY, int32_t batchSplitFactor, OUT aclTensor* out);

}  // namespace aclnn
