#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
ACLNN(GroupedMatmulFinalizeRoutingV3, const aclTensor* x1, aclTensor* x2,
      OPT const aclTensor* scaleOptional, OPT const aclTensor* biasOptional,
      OPT const aclTensor* offsetOptional, OPT const aclTensor* antiquantScaleOptional,
      OPT const aclTensor* antiquantOffsetOptional, OPT const aclTensor* pertokenScaleOptional,
      OPT const aclTensor* groupListOptional, OPT const aclTensor* sharedInputOptional,
      OPT const aclTensor* logitOptional, OPT const aclTensor* rowIndexOptional, int64_t dtype,
      float sharedInputWeight, int64_t sharedInputOffset, bool transposeX1, bool transposeX2,
      int64_t groupListType, OPT const aclIntArray* tuningConfigOptional, OUT aclTensor* out);
ACLNN(GroupedMatmulFinalizeRoutingWeightNzV2, const aclTensor* x1, FRACTAL aclTensor* x2,
      const aclTensor* scale, OPT const aclTensor* bias, OPT const aclTensor* offsetOptional,
      OPT const aclTensor* antiquantScaleOptional, OPT const aclTensor* antiquantOffsetOptional,
      OPT const aclTensor* pertokenScaleOptional, const aclTensor* groupList,
      OPT const aclTensor* sharedInput, OPT const aclTensor* logit, const aclTensor* rowIndex,
      int64_t dtype, float sharedInputWeight, int64_t sharedInputOffset, bool transposeX1,
      bool transposeX2, int64_t groupListType, OPT const aclIntArray* tuningConfigOptional,
      OUT aclTensor* out);

}  // namespace aclnn
