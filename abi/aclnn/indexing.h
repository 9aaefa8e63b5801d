// The aclnn entries for indexing.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Gather and scatter

ACLNN(Index, const aclTensor* self, const aclTensorList* indices, OUT aclTensor* out);
ACLNN(IndexPutImpl, INOUT aclTensor* selfRef, const aclTensorList* indices, const aclTensor* values,
      bool accumulate, bool unsafe);
ACLNN(IndexSelect, const aclTensor* self, int64_t dim, const aclTensor* index, OUT aclTensor* out);
ACLNN(IndexAdd, const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* source,
      const aclScalar* alpha, OUT aclTensor* out);
ACLNN(InplaceIndexCopy, INOUT aclTensor* selfRef, int64_t dim, const aclTensor* index,
      const aclTensor* source);
ACLNN(Gather, const aclTensor* self, int64_t dim, const aclTensor* index, OUT aclTensor* out);
ACLNN(Scatter, const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src,
      int64_t reduce, OUT aclTensor* out);
ACLNN(ScatterValue, const aclTensor* self, int64_t dim, const aclTensor* index,
      const aclScalar* value, int64_t reduce, OUT aclTensor* out);
ACLNN(ScatterAdd, const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src,
      OUT aclTensor* out);
ACLNN(Embedding, const aclTensor* weight, const aclTensor* indices, OUT const aclTensor* out);
ACLNN(EmbeddingDenseBackward, const aclTensor* grad, const aclTensor* indices, uint64_t numWeights,
      uint64_t paddingIdx, bool scaleGradByFreq, OUT const aclTensor* out);
ACLNN(InplaceMaskedScatter, INOUT aclTensor* selfRef, const aclTensor* mask,
      const aclTensor* source);
ACLNN(Take, const aclTensor* self, const aclTensor* index, OUT aclTensor* out);
ACLNN(InplacePut, INOUT aclTensor* selfRef, const aclTensor* index, const aclTensor* source,
      bool accumulate);
ACLNN(ScatterReduce, const aclTensor* self, int64_t dim, const aclTensor* index,
      const aclTensor* src, int64_t reduce, bool includeSelf, OUT aclTensor* out);
ACLNN(InplaceScatterReduce, INOUT aclTensor* selfRef, int64_t dim, const aclTensor* index,
      const aclTensor* src, int64_t reduce, bool includeSelf);
ACLNN(InplaceScatter, INOUT aclTensor* selfRef, int64_t dim, const aclTensor* index,
      const aclTensor* src, int64_t reduce);
ACLNN(InplaceScatterValue, INOUT aclTensor* selfRef, int64_t dim, const aclTensor* index,
      const aclScalar* value, int64_t reduce);
ACLNN(IndexCopy, aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source,
      OUT aclTensor* outRef);
ACLNN(IndexFill, const aclTensor* self, int64_t dim, const aclTensor* index, const aclScalar* value,
      OUT aclTensor* out);
ACLNN(IndexFillTensor, const aclTensor* self, int64_t dim, const aclIntArray* index,
      const aclScalar* value, OUT aclTensor* out);
ACLNN(InplaceIndexFill, INOUT aclTensor* selfRef, int64_t dim, const aclTensor* index,
      const aclScalar* value);
ACLNN(InplaceIndexFillTensor, INOUT aclTensor* selfRef, int64_t dim, const aclIntArray* index,
      const aclScalar* value);
ACLNN(InplaceFillDiagonal, INOUT aclTensor* selfRef, const aclScalar* fillValue, bool wrap);
ACLNN(EmbeddingBag, const aclTensor* weight, const aclTensor* indices, const aclTensor* offsets,
      bool scaleGradByFreq, int64_t mode, bool sparse, OPT const aclTensor* perSampleWeights,
      bool includeLastOffset, int64_t paddingIdx, OUT aclTensor* output, OUT aclTensor* offset2bag,
      OUT aclTensor* bagSize, OUT aclTensor* maxIndices);
ACLNN(EmbeddingRenorm, INOUT aclTensor* selfRef, const aclTensor* indices, double maxNorm,
      double normType);
ACLNN(OneHot, const aclTensor* self, int numClasses, const aclTensor* onValue,
      const aclTensor* offValue, int64_t axis, OUT aclTensor* out);

// Sparse tensors

ACLNN(CoalesceSparse, const aclTensor* uniqueLen, const aclTensor* uniqueIndices,
      const aclTensor* indices, const aclTensor* values, OUT const aclTensor* newIndicesOut,
      INOUT const aclTensor* newValuesOut);

// Cache updates

ACLNN(InplaceQuantScatter, INOUT aclTensor* selfRef, const aclTensor* indices,
      const aclTensor* updates, const aclTensor* quantScales, OPT const aclTensor* quantZeroPoints,
      int64_t axis, int64_t quantAxis, int64_t reduction);
ACLNN(InplaceQuantScatterV2, INOUT aclTensor* selfRef, const aclTensor* indices,
      const aclTensor* updates, const aclTensor* quantScales, OPT const aclTensor* quantZeroPoints,
      int64_t axis, int64_t quantAxis, int64_t reduction, const char* roundMode);
ACLNN(InplaceScatterUpdate, INOUT aclTensor* data, const aclTensor* indices,
      const aclTensor* updates, int64_t axis);
ACLNN(ScatterNdUpdate, INOUT aclTensor* varRef, const aclTensor* indices, const aclTensor* updates);

}  // namespace aclnn
