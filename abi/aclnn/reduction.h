#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(ReduceSum, const aclTensor* self, const aclIntArray* dims, bool keepDims, aclDataType dtype,
      OUT aclTensor* out);
ACLNN(Mean, const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype,
      OUT aclTensor* out);
ACLNN(ProdDim, const aclTensor* self, int64_t dim, bool keepDim, aclDataType dtype,
      OUT aclTensor* out);
ACLNN(Amax, const aclTensor* self, const aclIntArray* dim, bool keepDim, OUT aclTensor* out);
ACLNN(Amin, const aclTensor* self, const aclIntArray* dim, bool keepDim, OUT aclTensor* out);
ACLNN(MaxDim, const aclTensor* self, int64_t dim, bool keepdim, OUT aclTensor* out,
      OUT aclTensor* indices);
ACLNN(MinDim, const aclTensor* self, int64_t dim, bool keepdim, OUT aclTensor* out,
      OUT aclTensor* indices);
ACLNN(ArgMax, const aclTensor* self, int64_t dim, bool keepdim, OUT aclTensor* out);
ACLNN(ArgMin, const aclTensor* self, int64_t dim, bool keepdim, OUT aclTensor* out);
ACLNN(All, const aclTensor* self, const aclIntArray* dim, bool keepdim, OUT aclTensor* out);
ACLNN(Any, const aclTensor* self, const aclIntArray* dim, bool keepdim, OUT aclTensor* out);
ACLNN(Cumsum, const aclTensor* self, int64_t dim, aclDataType dtype, OUT aclTensor* out);
ACLNN(Cumprod, const aclTensor* input, const aclScalar* dim, aclDataType dtype, OUT aclTensor* out);
ACLNN(LinalgVectorNorm, const aclTensor* self, const aclScalar* ord, const aclIntArray* dims,
      bool keepDims, aclDataType dtype, OUT aclTensor* out);
ACLNN(VarMean, const aclTensor* self, const aclIntArray* dim, int64_t correction, bool keepdim,
      OUT aclTensor* varOut, OUT aclTensor* meanOut);
ACLNN(Max, const aclTensor* self, OUT aclTensor* out);
ACLNN(Min, const aclTensor* self, OUT aclTensor* out);
ACLNN(Norm, const aclTensor* self, const aclScalar* pScalar, const aclIntArray* dim, bool keepdim,
      OUT aclTensor* out);
ACLNN(Aminmax, const aclTensor* self, const aclIntArray* dim, bool keepDim, OUT aclTensor* minOut,
      OUT aclTensor* maxOut);
ACLNN(AminmaxAll, const aclTensor* self, OUT aclTensor* minOut, OUT aclTensor* maxOut);
ACLNN(AminmaxDim, const aclTensor* self, int64_t dim, bool keepDim, OUT aclTensor* minOut,
      OUT aclTensor* maxOut);
ACLNN(Cummax, const aclTensor* self, int64_t dim, OUT aclTensor* valuesOut,
      OUT aclTensor* indicesOut);
ACLNN(Cummin, const aclTensor* self, int64_t dim, OUT aclTensor* valuesOut,
      OUT aclTensor* indicesOut);
ACLNN(LogSumExp, const aclTensor* self, const aclIntArray* dim, bool keepDim, OUT aclTensor* out);
ACLNN(Prod, const aclTensor* self, aclDataType dtype, OUT aclTensor* out);
ACLNN(ReduceNansum, const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype,
      OUT aclTensor* out);
ACLNN(Std, const aclTensor* self, const aclIntArray* dim, int64_t correction, bool keepdim,
      OUT aclTensor* out);
ACLNN(StdMeanCorrection, const aclTensor* self, const aclIntArray* dim, int64_t correction,
      bool keepdim, OUT aclTensor* stdOut, OUT aclTensor* meanOut);
ACLNN(VarCorrection, const aclTensor* self, const aclIntArray* dim, int64_t correction,
      bool keepdim, OUT aclTensor* out);
ACLNN(Renorm, const aclTensor* self, const aclScalar* p, int64_t dim, const aclScalar* maxNorm,
      OUT aclTensor* out);
ACLNN(InplaceRenorm, INOUT aclTensor* selfRef, const aclScalar* p, int64_t dim,
      const aclScalar* maxNorm);
ACLNN(Trace, const aclTensor* self, OUT aclTensor* out);

}  // namespace aclnn
