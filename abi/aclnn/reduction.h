// The aclnn entries for reductions, sorting and searching.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Reductions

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
ACLNN(VarMean, const aclTensor* self, OPT const aclIntArray* dim, int64_t correction, bool keepdim,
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
ACLNN(Std, const aclTensor* self, OPT const aclIntArray* dim, int64_t correction, bool keepdim,
      OUT aclTensor* out);
ACLNN(StdMeanCorrection, const aclTensor* self, OPT const aclIntArray* dim, int64_t correction,
      bool keepdim, OUT aclTensor* stdOut, OUT aclTensor* meanOut);
ACLNN(VarCorrection, const aclTensor* self, OPT const aclIntArray* dim, int64_t correction,
      bool keepdim, OUT aclTensor* out);
ACLNN(Renorm, const aclTensor* self, const aclScalar* p, int64_t dim, const aclScalar* maxNorm,
      OUT aclTensor* out);
ACLNN(InplaceRenorm, INOUT aclTensor* selfRef, const aclScalar* p, int64_t dim,
      const aclScalar* maxNorm);
ACLNN(Trace, const aclTensor* self, OUT aclTensor* out);

// Sorting and searching

ACLNN(Sort, const aclTensor* self, bool stable, int64_t dim, bool descending,
      OUT aclTensor* valuesOut, OUT aclTensor* indicesOut);
ACLNN(Topk, const aclTensor* self, int64_t k, int64_t dim, bool largest, bool sorted,
      OUT aclTensor* valuesOut, OUT aclTensor* indicesOut);
ACLNN(Histc, const aclTensor* self, int64_t bins, const aclScalar* min, const aclScalar* max,
      OUT aclTensor* out);
ACLNN(SearchSorted, const aclTensor* sortedSequence, const aclTensor* self, bool outInt32,
      bool right, OPT const aclTensor* sorter, OUT aclTensor* out);
ACLNN(Nonzero, const aclTensor* self, DENSE OUT aclTensor* out);
ACLNN(MaskedSelect, const aclTensor* self, const aclTensor* mask, DENSE OUT aclTensor* out);
ACLNN(Kthvalue, const aclTensor* self, int64_t k, int64_t dim, bool keepdim,
      OUT aclTensor* valuesOut, OUT aclTensor* indicesOut);
ACLNN(Median, const aclTensor* self, OUT aclTensor* valuesOut);
ACLNN(MedianDim, const aclTensor* self, int64_t dim, bool keepDim, OUT aclTensor* valuesOut,
      OUT aclTensor* indicesOut);
ACLNN(NanMedian, const aclTensor* self, OUT aclTensor* out);
ACLNN(NanMedianDim, const aclTensor* self, int64_t dim, bool keepDim, OUT aclTensor* valuesOut,
      OUT aclTensor* indicesOut);
ACLNN(NonzeroV2, const aclTensor* self, OUT aclTensor* out);
ACLNN(Unique, const aclTensor* self, bool sorted, bool returnInverse, OUT aclTensor* valueOut,
      OUT aclTensor* inverseOut);
ACLNN(Unique2, const aclTensor* self, bool sorted, bool returnInverse, bool returnCounts,
      OUT aclTensor* valueOut, OUT aclTensor* inverseOut, OUT aclTensor* countsOut);
ACLNN(UniqueConsecutive, const aclTensor* self, bool returnInverse, bool returnCounts, int64_t dim,
      OUT aclTensor* valueOut, OUT aclTensor* inverseOut, OUT aclTensor* countsOut);
ACLNN(UniqueDim, const aclTensor* self, bool sorted, bool returnInverse, int64_t dim,
      OUT aclTensor* valueOut, OUT aclTensor* inverseOut, OUT aclTensor* countsOut);
ACLNN(Bincount, const aclTensor* self, OPT const aclTensor* weights, int64_t minlength,
      OUT aclTensor* out);
ACLNN(Bucketize, const aclTensor* self, const aclTensor* boundaries, bool outInt32, bool right,
      OUT aclTensor* out);
ACLNN(SearchSorteds, const aclTensor* sortedSequence, const aclScalar* self, bool outInt32,
      bool right, OPT const aclTensor* sorter, OUT aclTensor* out);
ACLNN(IsInScalarTensor, const aclScalar* element, const aclTensor* testElements, bool assumeUnique,
      bool invert, OUT aclTensor* out);
ACLNN(IsInTensorScalar, const aclTensor* element, const aclScalar* testElement, bool assumeUnique,
      bool invert, OUT aclTensor* out);

}  // namespace aclnn
