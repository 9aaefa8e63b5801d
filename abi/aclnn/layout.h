// The aclnn entries for creating, copying and rearranging tensors.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Copying and rearranging

ACLNN(Cat, const aclTensorList* tensors, int64_t dim, OUT aclTensor* out);
ACLNN(Flip, const aclTensor* self, const aclIntArray* dims, OUT aclTensor* out);
ACLNN(Tril, const aclTensor* self, int64_t diagonal, OUT aclTensor* out);
ACLNN(Triu, const aclTensor* self, int64_t diagonal, OUT aclTensor* out);
ACLNN(ConstantPadNd, const aclTensor* self, const aclIntArray* pad, const aclScalar* value,
      OUT aclTensor* out);
ACLNN(Repeat, const aclTensor* self, const aclIntArray* repeats, OUT aclTensor* out);
ACLNN(Stack, const aclTensorList* tensors, int64_t dim, OUT aclTensor* out);
ACLNN(ChannelShuffle, const aclTensor* self, int64_t groups, OUT aclTensor* out);
ACLNN(Roll, const aclTensor* x, const aclIntArray* shifts, const aclIntArray* dims,
      OUT aclTensor* out);
ACLNN(InplaceTril, INOUT const aclTensor* selfRef, int64_t diagonal);
ACLNN(InplaceTriu, INOUT aclTensor* selfRef, int64_t diagonal);
ACLNN(SplitWithSize, const aclTensor* self, const aclIntArray* splitSize, int64_t dim,
      OUT aclTensorList* out);
ACLNN(RepeatInterleave, const aclTensor* self, const aclTensor* repeats, int64_t outputSize,
      OUT aclTensor* out);
ACLNN(RepeatInterleaveInt, const aclTensor* self, int64_t repeats, int64_t outputSize,
      OUT aclTensor* out);
ACLNN(RepeatInterleaveIntWithDim, const aclTensor* self, int64_t repeats, int64_t dim,
      int64_t outputSize, OUT aclTensor* out);
ACLNN(RepeatInterleaveTensor, const aclTensor* repeats, int64_t outputSize, OUT aclTensor* out);
ACLNN(RepeatInterleaveWithDim, const aclTensor* self, const aclTensor* repeats, int64_t dim,
      int64_t outputSize, OUT aclTensor* out);
ACLNN(Im2col, const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* dilation,
      const aclIntArray* padding, const aclIntArray* stride, OUT const aclTensor* out);
ACLNN(Im2colBackward, const aclTensor* gradOutput, const aclIntArray* inputSize,
      const aclIntArray* kernelSize, const aclIntArray* dilation, const aclIntArray* padding,
      const aclIntArray* stride, OUT aclTensor* out);
ACLNN(UnfoldGrad, const aclTensor* gradOut, const aclIntArray* inputSizes, int64_t dim,
      int64_t size, int64_t step, OUT const aclTensor* gradIn);
ACLNN(ReflectionPad1d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReflectionPad1dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);
ACLNN(ReflectionPad2d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReflectionPad2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);
ACLNN(ReflectionPad3d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReflectionPad3dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);
ACLNN(ReplicationPad1d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReplicationPad1dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);
ACLNN(ReplicationPad2d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReplicationPad2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);
ACLNN(ReplicationPad3d, const aclTensor* self, const aclIntArray* padding, OUT aclTensor* out);
ACLNN(ReplicationPad3dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* padding, OUT aclTensor* gradInput);

// Creating tensors

ACLNN(InplaceCopy, OUT aclTensor* selfRef, const aclTensor* src);
ACLNN(InplaceFillScalar, OUT aclTensor* selfRef, const aclScalar* value);
ACLNN(InplaceZero, OUT aclTensor* selfRef);
ACLNN(Arange, const aclScalar* start, const aclScalar* end, const aclScalar* step,
      OUT aclTensor* out);
ACLNN(Linspace, const aclScalar* start, const aclScalar* end, int64_t steps, OUT aclTensor* out);
ACLNN(Eye, int64_t n, int64_t m, OUT aclTensor* out);
ACLNN(Cast, const aclTensor* self, aclDataType dtype, OUT aclTensor* out);
ACLNN(InplaceOne, OUT const aclTensor* selfRef);
ACLNN(InplaceFillTensor, OUT aclTensor* selfRef, const aclTensor* value);
ACLNN(Range, const aclScalar* start, const aclScalar* end, const aclScalar* step,
      OUT aclTensor* out);
ACLNN(LogSpace, const aclScalar* start, const aclScalar* end, int64_t steps, double base,
      OUT const aclTensor* result);

}  // namespace aclnn
