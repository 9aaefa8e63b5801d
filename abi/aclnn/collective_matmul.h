#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(MatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2, OPT const aclTensor* bias,
      const char* group, const char* reduceOp, int64_t commTurn, int64_t streamMode,
      OUT const aclTensor* output);
ACLNN(MatmulAllReduceV2, DENSE const aclTensor* x1, const aclTensor* x2, OPT const aclTensor* bias,
      OPT const aclTensor* x3, const char* group, const char* reduceOp, int64_t commTurn,
      int64_t streamMode, OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* bias, OPT const aclTensor* x3, const aclTensor* dequantScale,
      const char* group, const char* reduceOp, int64_t commTurn, int64_t streamMode,
      OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV2, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* biasOptional, OPT const aclTensor* x3Optional,
      const aclTensor* dequantScale, OPT const aclTensor* pertokenScaleOptional, const char* group,
      const char* reduceOp, int64_t commTurn, int64_t streamMode, OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV3, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* biasOptional, OPT const aclTensor* x3Optional,
      const aclTensor* dequantScale, OPT const aclTensor* pertokenScaleOptional,
      OPT const aclTensor* commQuantScale1Optional, OPT const aclTensor* commQuantScale2Optional,
      const char* group, const char* reduceOp, int64_t commTurn, int64_t streamMode,
      OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV4, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* biasOptional, OPT const aclTensor* x3Optional,
      OPT const aclTensor* x1ScaleOptional, const aclTensor* x2Scale,
      OPT const aclTensor* commQuantScale1Optional, OPT const aclTensor* commQuantScale2Optional,
      const char* group, const char* reduceOp, int64_t commTurn, int64_t streamMode,
      int64_t groupSize, int64_t commQuantMode, OUT const aclTensor* output);
ACLNN(WeightQuantMatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* bias, const aclTensor* antiquantScale,
      OPT const aclTensor* antiquantOffset, OPT const aclTensor* x3, const char* group,
      const char* reduceOp, int64_t commTurn, int64_t streamMode, int64_t antiquantGroupSize,
      OUT const aclTensor* output);
ACLNN(AllGatherMatmul, DENSE const aclTensor* x1, const aclTensor* x2, OPT const aclTensor* bias,
      const char* group, int64_t gatherIndex, int64_t commTurn, int64_t streamMode,
      OUT const aclTensor* output, OPT OUT const aclTensor* gatherOut);
ACLNN(MatmulReduceScatter, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT const aclTensor* bias, const char* group, const char* reduceOp, int64_t commTurn,
      int64_t streamMode, OUT const aclTensor* output);
ACLNN(AlltoAllvGroupedMatMul, const aclTensor* gmmX, const aclTensor* gmmWeight,
      OPT const aclTensor* sendCountsTensorOptional, OPT const aclTensor* recvCountsTensorOptional,
      OPT const aclTensor* mmXOptional, OPT const aclTensor* mmWeightOptional, const char* group,
      int64_t epWorldSize, const aclIntArray* sendCounts, const aclIntArray* recvCounts,
      bool transGmmWeight, bool transMmWeight, bool permuteOutFlag, OUT aclTensor* gmmY,
      OPT OUT aclTensor* mmYOptional, OPT OUT aclTensor* permuteOutOptional);
ACLNN(GroupedMatMulAlltoAllv, const aclTensor* gmmX, const aclTensor* gmmWeight,
      OPT const aclTensor* sendCountsTensorOptional, OPT const aclTensor* recvCountsTensorOptional,
      OPT const aclTensor* mmXOptional, OPT const aclTensor* mmWeightOptional, const char* group,
      int64_t epWorldSize, const aclIntArray* sendCounts, const aclIntArray* recvCounts,
      bool transGmmWeight, bool transMmWeight, OUT aclTensor* y, OPT OUT aclTensor* mmYOptional);

}  // namespace aclnn
