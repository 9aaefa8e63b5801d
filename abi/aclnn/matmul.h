// The aclnn entries for matrix multiplication.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Plain matmul

ACLNN(Mm, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addmm, const aclTensor* self, const aclTensor* mat1, const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(BatchMatMul, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(Baddbmm, const aclTensor* self, const aclTensor* batch1, const aclTensor* batch2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Matmul, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(Addbmm, const aclTensor* self, const aclTensor* batch1, const aclTensor* batch2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addmv, const aclTensor* self, const aclTensor* mat, const aclTensor* vec,
      const aclScalar* alpha, const aclScalar* beta, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addr, const aclTensor* self, const aclTensor* vec1, const aclTensor* vec2,
      OPT const aclScalar* betaOptional, OPT const aclScalar* alphaOptional, OUT aclTensor* out);
ACLNN(InplaceAddr, INOUT aclTensor* selfRef, const aclTensor* vec1, const aclTensor* vec2,
      OPT const aclScalar* betaOptional, OPT const aclScalar* alphaOptional);
ACLNN(InplaceAddmm, INOUT const aclTensor* selfRef, const aclTensor* mat1, const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, int8_t cubeMathType);
ACLNN(Dot, const aclTensor* self, const aclTensor* tensor, OUT aclTensor* out);
ACLNN(Mv, const aclTensor* self, const aclTensor* vec, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(MatmulWeightNz, const aclTensor* self, FRACTAL const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(AddmmWeightNz, const aclTensor* self, const aclTensor* mat1, FRACTAL const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);

// Grouped matmul

ACLNN(GroupedMatmul, const aclTensorList* x, const aclTensorList* weight,
      OPT const aclTensorList* biasOptional, OPT const aclTensorList* scaleOptional,
      OPT const aclTensorList* offsetOptional, OPT const aclTensorList* antiquantScaleOptional,
      OPT const aclTensorList* antiquantOffsetOptional, OPT const aclIntArray* groupListOptional,
      int64_t splitItem, OUT const aclTensorList* y);
ACLNN(GroupedMatmulV4, const aclTensorList* x, const aclTensorList* weight,
      OPT const aclTensorList* biasOptional, OPT const aclTensorList* scaleOptional,
      OPT const aclTensorList* offsetOptional, OPT const aclTensorList* antiquantScaleOptional,
      OPT const aclTensorList* antiquantOffsetOptional,
      OPT const aclTensorList* perTokenScaleOptional, OPT const aclTensor* groupListOptional,
      OPT const aclTensorList* activationInputOptional,
      OPT const aclTensorList* activationQuantScaleOptional,
      OPT const aclTensorList* activationQuantOffsetOptional, int64_t splitItem, int64_t groupType,
      int64_t groupListType, int64_t actType, OUT aclTensorList* out,
      OPT OUT aclTensorList* activationFeatureOutOptional,
      OPT OUT aclTensorList* dynQuantScaleOutOptional);
ACLNN(GroupedMatmulV5, const aclTensorList* x, const aclTensorList* weight,
      OPT const aclTensorList* biasOptional, OPT const aclTensorList* scaleOptional,
      OPT const aclTensorList* offsetOptional, OPT const aclTensorList* antiquantScaleOptional,
      OPT const aclTensorList* antiquantOffsetOptional,
      OPT const aclTensorList* perTokenScaleOptional, OPT const aclTensor* groupListOptional,
      OPT const aclTensorList* activationInputOptional,
      OPT const aclTensorList* activationQuantScaleOptional,
      OPT const aclTensorList* activationQuantOffsetOptional, int64_t splitItem, int64_t groupType,
      int64_t groupListType, int64_t actType, OPT aclIntArray* tuningConfigOptional,
      OUT aclTensorList* out, OPT OUT aclTensorList* activationFeatureOutOptional,
      OPT OUT aclTensorList* dynQuantScaleOutOptional);
ACLNN(GroupedMatmulWeightNz, const aclTensorList* x, FRACTAL const aclTensorList* weight,
      OPT const aclTensorList* biasOptional, OPT const aclTensorList* scaleOptional,
      OPT const aclTensorList* offsetOptional, OPT const aclTensorList* antiquantScaleOptional,
      OPT const aclTensorList* antiquantOffsetOptional,
      OPT const aclTensorList* perTokenScaleOptional, OPT const aclTensor* groupListOptional,
      OPT const aclTensorList* activationInputOptional,
      OPT const aclTensorList* activationQuantScaleOptional,
      OPT const aclTensorList* activationQuantOffsetOptional, int64_t splitItem, int64_t groupType,
      int64_t groupListType, int64_t actType, OPT aclIntArray* tuningConfigOptional,
      int64_t quantGroupSize, OUT aclTensorList* out,
      OPT OUT aclTensorList* activationFeatureOutOptional,
      OPT OUT aclTensorList* dynQuantScaleOutOptional);
ACLNN(GroupedMatmulFinalizeRoutingV3, DENSE const aclTensor* x1, aclTensor* x2,
      OPT const aclTensor* scaleOptional, OPT DENSE const aclTensor* biasOptional,
      OPT const aclTensor* offsetOptional, OPT const aclTensor* antiquantScaleOptional,
      OPT const aclTensor* antiquantOffsetOptional,
      OPT DENSE const aclTensor* pertokenScaleOptional,
      OPT DENSE const aclTensor* groupListOptional, OPT DENSE const aclTensor* sharedInputOptional,
      OPT DENSE const aclTensor* logitOptional, OPT DENSE const aclTensor* rowIndexOptional,
      int64_t dtype, float sharedInputWeight, int64_t sharedInputOffset, bool transposeX1,
      bool transposeX2, int64_t groupListType, OPT const aclIntArray* tuningConfigOptional,
      OUT aclTensor* out);
ACLNN(GroupedMatmulFinalizeRoutingWeightNzV2, DENSE const aclTensor* x1, FRACTAL aclTensor* x2,
      const aclTensor* scale, OPT DENSE const aclTensor* bias, OPT const aclTensor* offsetOptional,
      OPT const aclTensor* antiquantScaleOptional, OPT const aclTensor* antiquantOffsetOptional,
      OPT DENSE const aclTensor* pertokenScaleOptional, DENSE const aclTensor* groupList,
      OPT DENSE const aclTensor* sharedInput, OPT DENSE const aclTensor* logit,
      DENSE const aclTensor* rowIndex, int64_t dtype, float sharedInputWeight,
      int64_t sharedInputOffset, bool transposeX1, bool transposeX2, int64_t groupListType,
      OPT const aclIntArray* tuningConfigOptional, OUT aclTensor* out);

// Quantized matmul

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
      OPT DENSE const aclTensor* quantScaleOptional, OPT DENSE const aclTensor* quantOffsetOptional,
      OPT DENSE const aclTensor* biasOptional, int32_t antiquantGroupSize,
      OUT DENSE const aclTensor* y);
ACLNN(WeightQuantBatchMatmulV3, const aclTensor* x, const aclTensor* weight,
      const aclTensor* antiquantScale, OPT const aclTensor* antiquantOffsetOptional,
      OPT DENSE const aclTensor* quantScaleOptional, OPT DENSE const aclTensor* quantOffsetOptional,
      OPT DENSE const aclTensor* biasOptional, int32_t antiquantGroupSize, int32_t innerPrecise,
      OUT DENSE const aclTensor* y);
ACLNN(WeightQuantBatchMatmulNz, const aclTensor* x, FRACTAL const aclTensor* weight,
      const aclTensor* antiquantScale, OPT const aclTensor* antiquantOffsetOptional,
      OPT DENSE const aclTensor* quantScaleOptional, OPT DENSE const aclTensor* quantOffsetOptional,
      OPT DENSE const aclTensor* biasOptional, int32_t antiquantGroupSize,
      OUT DENSE const aclTensor* y);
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

// Feed-forward network

ACLNN(FFNV2, const aclTensor* x, const aclTensor* weight1, const aclTensor* weight2,
      OPT const aclIntArray* expertTokens, OPT DENSE const aclTensor* bias1,
      OPT DENSE const aclTensor* bias2, OPT const aclTensor* scale,
      OPT DENSE const aclTensor* offset, OPT DENSE const aclTensor* deqScale1,
      OPT DENSE const aclTensor* deqScale2, OPT const aclTensor* antiquantScale1,
      OPT const aclTensor* antiquantScale2, OPT DENSE const aclTensor* antiquantOffset1,
      OPT DENSE const aclTensor* antiquantOffset2, const char* activation, int64_t innerPrecise,
      bool tokensIndexFlag, OUT const aclTensor* y);

}  // namespace aclnn
