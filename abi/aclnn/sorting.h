#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
ACLNN(Unique2, DENSE const aclTensor* self, bool sorted, bool returnInverse, bool returnCounts,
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
