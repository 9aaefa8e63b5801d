// The aclnn entries for operators that are fused with a collective.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Matmul fused with a collective

ACLNN(MatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, const char* group, const char* reduceOp, int64_t commTurn,
      int64_t streamMode, OUT const aclTensor* output);
ACLNN(MatmulAllReduceV2, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, OPT DENSE const aclTensor* x3, const char* group,
      const char* reduceOp, int64_t commTurn, int64_t streamMode, OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, OPT DENSE const aclTensor* x3,
      DENSE const aclTensor* dequantScale, const char* group, const char* reduceOp,
      int64_t commTurn, int64_t streamMode, OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV2, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* biasOptional, OPT DENSE const aclTensor* x3Optional,
      DENSE const aclTensor* dequantScale, OPT DENSE const aclTensor* pertokenScaleOptional,
      const char* group, const char* reduceOp, int64_t commTurn, int64_t streamMode,
      OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV3, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* biasOptional, OPT DENSE const aclTensor* x3Optional,
      DENSE const aclTensor* dequantScale, OPT DENSE const aclTensor* pertokenScaleOptional,
      OPT DENSE const aclTensor* commQuantScale1Optional,
      OPT DENSE const aclTensor* commQuantScale2Optional, const char* group, const char* reduceOp,
      int64_t commTurn, int64_t streamMode, OUT const aclTensor* output);
ACLNN(QuantMatmulAllReduceV4, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* biasOptional, OPT DENSE const aclTensor* x3Optional,
      OPT DENSE const aclTensor* x1ScaleOptional, const aclTensor* x2Scale,
      OPT DENSE const aclTensor* commQuantScale1Optional,
      OPT DENSE const aclTensor* commQuantScale2Optional, const char* group, const char* reduceOp,
      int64_t commTurn, int64_t streamMode, int64_t groupSize, int64_t commQuantMode,
      OUT const aclTensor* output);
ACLNN(WeightQuantMatmulAllReduce, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, const aclTensor* antiquantScale,
      OPT const aclTensor* antiquantOffset, OPT DENSE const aclTensor* x3, const char* group,
      const char* reduceOp, int64_t commTurn, int64_t streamMode, int64_t antiquantGroupSize,
      OUT const aclTensor* output);
ACLNN(AllGatherMatmul, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, const char* group, int64_t gatherIndex, int64_t commTurn,
      int64_t streamMode, OUT const aclTensor* output, OPT OUT const aclTensor* gatherOut);
ACLNN(MatmulReduceScatter, DENSE const aclTensor* x1, const aclTensor* x2,
      OPT DENSE const aclTensor* bias, const char* group, const char* reduceOp, int64_t commTurn,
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

// MoE dispatch and combine

ACLNN(MoeDistributeDispatch, const aclTensor* x, const aclTensor* expertIds,
      OPT const aclTensor* scales, OPT const aclTensor* xActiveMask,
      OPT const aclTensor* expertScales, const char* groupEp, int64_t epWorldSize, int64_t epRankId,
      int64_t moeExpertNum, OPT const char* groupTp, int64_t tpWorldSize, int64_t tpRankId,
      int64_t expertShardType, int64_t sharedExpertNum, int64_t sharedExpertRankNum,
      int64_t quantMode, int64_t globalBs, int64_t expertTokenNumsType, OUT aclTensor* expandX,
      OPT OUT aclTensor* dynamicScales, OUT aclTensor* expandIdx, OUT aclTensor* expertTokenNums,
      OUT aclTensor* epRecvCounts, OPT OUT aclTensor* tpRecvCounts,
      OPT OUT aclTensor* expandScales);
ACLNN(MoeDistributeDispatchV2, const aclTensor* x, const aclTensor* expertIds,
      OPT const aclTensor* scalesOptional, OPT const aclTensor* xActiveMaskOptional,
      OPT const aclTensor* expertScalesOptional, const char* groupEp, int64_t epWorldSize,
      int64_t epRankId, int64_t moeExpertNum, OPT const char* groupTp, int64_t tpWorldSize,
      int64_t tpRankId, int64_t expertShardType, int64_t sharedExpertNum,
      int64_t sharedExpertRankNum, int64_t quantMode, int64_t globalBs, int64_t expertTokenNumsType,
      OPT const char* commAlg, OUT aclTensor* expandXOut, OPT OUT aclTensor* dynamicScalesOut,
      OUT aclTensor* assistInfoForCombineOut, OUT aclTensor* expertTokenNumsOut,
      OUT aclTensor* epRecvCountsOut, OPT OUT aclTensor* tpRecvCountsOut,
      OPT OUT aclTensor* expandScalesOut);
ACLNN(MoeDistributeDispatchV3, const aclTensor* x, const aclTensor* expertIds,
      OPT const aclTensor* scalesOptional, OPT const aclTensor* xActiveMaskOptional,
      OPT const aclTensor* expertScalesOptional, OPT const aclTensor* elasticInfoOptional,
      const char* groupEp, int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum,
      OPT const char* groupTp, int64_t tpWorldSize, int64_t tpRankId, int64_t expertShardType,
      int64_t sharedExpertNum, int64_t sharedExpertRankNum, int64_t quantMode, int64_t globalBs,
      int64_t expertTokenNumsType, OPT const char* commAlg, int64_t zeroExpertNum,
      int64_t copyExpertNum, int64_t constExpertNum, OUT aclTensor* expandXOut,
      OPT OUT aclTensor* dynamicScalesOut, OUT aclTensor* assistInfoForCombineOut,
      OUT aclTensor* expertTokenNumsOut, OUT aclTensor* epRecvCountsOut,
      OPT OUT aclTensor* tpRecvCountsOut, OPT OUT aclTensor* expandScalesOut);
ACLNN(MoeDistributeCombine, const aclTensor* expandX, const aclTensor* expertIds,
      const aclTensor* expandIdx, const aclTensor* epSendCounts, const aclTensor* expertScales,
      OPT const aclTensor* tpSendCounts, OPT const aclTensor* xActiveMask,
      OPT const aclTensor* activationScale, OPT const aclTensor* weightScale,
      OPT const aclTensor* groupList, OPT const aclTensor* expandScales, const char* groupEp,
      int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum, OPT const char* groupTp,
      int64_t tpWorldSize, int64_t tpRankId, int64_t expertShardType, int64_t sharedExpertNum,
      int64_t sharedExpertRankNum, int64_t globalBs, int64_t outDtype, int64_t commQuantMode,
      int64_t groupListType, OUT aclTensor* x);
ACLNN(MoeDistributeCombineV2, const aclTensor* expandX, const aclTensor* expertIds,
      const aclTensor* assistInfoForCombine, const aclTensor* epSendCounts,
      const aclTensor* expertScales, OPT const aclTensor* tpSendCountsOptional,
      OPT const aclTensor* xActiveMaskOptional, OPT const aclTensor* activationScaleOptional,
      OPT const aclTensor* weightScaleOptional, OPT const aclTensor* groupListOptional,
      OPT const aclTensor* expandScalesOptional, OPT const aclTensor* sharedExpertXOptional,
      const char* groupEp, int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum,
      OPT const char* groupTp, int64_t tpWorldSize, int64_t tpRankId, int64_t expertShardType,
      int64_t sharedExpertNum, int64_t sharedExpertRankNum, int64_t globalBs, int64_t outDtype,
      int64_t commQuantMode, int64_t groupListType, OPT const char* commAlg, OUT aclTensor* xOut);
ACLNN(MoeDistributeCombineV3, const aclTensor* expandX, const aclTensor* expertIds,
      const aclTensor* assistInfoForCombine, const aclTensor* epSendCounts,
      const aclTensor* expertScales, OPT const aclTensor* tpSendCountsOptional,
      OPT const aclTensor* xActiveMaskOptional, OPT const aclTensor* activationScaleOptional,
      OPT const aclTensor* weightScaleOptional, OPT const aclTensor* groupListOptional,
      OPT const aclTensor* expandScalesOptional, OPT const aclTensor* sharedExpertXOptional,
      OPT const aclTensor* elasticInfoOptional, OPT const aclTensor* oriXOptional,
      OPT const aclTensor* constExpertAlpha1Optional,
      OPT const aclTensor* constExpertAlpha2Optional, OPT const aclTensor* constExpertVOptional,
      const char* groupEp, int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum,
      OPT const char* groupTp, int64_t tpWorldSize, int64_t tpRankId, int64_t expertShardType,
      int64_t sharedExpertNum, int64_t sharedExpertRankNum, int64_t globalBs, int64_t outDtype,
      int64_t commQuantMode, int64_t groupListType, OPT const char* commAlg, int64_t zeroExpertNum,
      int64_t copyExpertNum, int64_t constExpertNum, OUT aclTensor* xOut);
ACLNN(MoeDistributeCombineAddRmsNorm, const aclTensor* expandX, const aclTensor* expertIds,
      const aclTensor* assistInfoForCombine, const aclTensor* epSendCounts,
      const aclTensor* expertScales, const aclTensor* residualX, const aclTensor* gamma,
      OPT const aclTensor* tpSendCountsOptional, OPT const aclTensor* xActiveMaskOptional,
      OPT const aclTensor* activationScaleOptional, OPT const aclTensor* weightScaleOptional,
      OPT const aclTensor* groupListOptional, OPT const aclTensor* expandScalesOptional,
      OPT const aclTensor* sharedExpertXOptional, const char* groupEp, int64_t epWorldSize,
      int64_t epRankId, int64_t moeExpertNum, OPT const char* groupTp, int64_t tpWorldSize,
      int64_t tpRankId, int64_t expertShardType, int64_t sharedExpertNum,
      int64_t sharedExpertRankNum, int64_t globalBs, int64_t outDtype, int64_t commQuantMode,
      int64_t groupListType, OPT const char* commAlg, float normEps, OUT aclTensor* yOut,
      OUT aclTensor* rstdOut, OUT aclTensor* xOut);
ACLNN(MoeDistributeCombineAddRmsNormV2, const aclTensor* expandX, const aclTensor* expertIds,
      const aclTensor* assistInfoForCombine, const aclTensor* epSendCounts,
      const aclTensor* expertScales, const aclTensor* residualX, const aclTensor* gamma,
      OPT const aclTensor* tpSendCountsOptional, OPT const aclTensor* xActiveMaskOptional,
      OPT const aclTensor* activationScaleOptional, OPT const aclTensor* weightScaleOptional,
      OPT const aclTensor* groupListOptional, OPT const aclTensor* expandScalesOptional,
      OPT const aclTensor* sharedExpertXOptional, OPT const aclTensor* elasticInfoOptional,
      OPT const aclTensor* oriXOptional, OPT const aclTensor* constExpertAlpha1Optional,
      OPT const aclTensor* constExpertAlpha2Optional, OPT const aclTensor* constExpertVOptional,
      const char* groupEp, int64_t epWorldSize, int64_t epRankId, int64_t moeExpertNum,
      OPT const char* groupTp, int64_t tpWorldSize, int64_t tpRankId, int64_t expertShardType,
      int64_t sharedExpertNum, int64_t sharedExpertRankNum, int64_t globalBs, int64_t outDtype,
      int64_t commQuantMode, int64_t groupListType, OPT const char* commAlg, float normEps,
      int64_t zeroExpertNum, int64_t copyExpertNum, int64_t constExpertNum, OUT aclTensor* yOut,
      OUT aclTensor* rstdOut, OUT aclTensor* xOut);
ACLNN(AttentionToFFN, const aclTensor* x, const aclTensor* sessionId, const aclTensor* microBatchId,
      const aclTensor* layerId, const aclTensor* expertIds, const aclTensor* expertRankTable,
      OPT const aclTensor* scales, OPT const aclTensor* activeMask, const char* group,
      int64_t worldSize, const aclIntArray* ffnTokenInfoTableShape,
      const aclIntArray* ffnTokenDataShape, const aclIntArray* attnTokenInfoTableShape,
      int64_t moeExpertNum, int64_t quantMode, int64_t syncFlag, int64_t ffnStartRankId);

}  // namespace aclnn
