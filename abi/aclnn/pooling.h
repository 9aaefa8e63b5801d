#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(MaxPool3dWithArgmax, const aclTensor* self, const aclIntArray* kernelSize,
      const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
      bool ceilMode, OUT aclTensor* out, OUT aclTensor* indices);
ACLNN(MaxPool3dWithArgmaxBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* indices, const aclIntArray* kernelSize, const aclIntArray* stride,
      const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode,
      OUT aclTensor* gradInput);
ACLNN(AvgPool2d, const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* strides,
      const aclIntArray* paddings, bool ceilMode, bool countIncludePad, int64_t divisorOverride,
      int8_t cubeMathType, OUT aclTensor* out);
ACLNN(AvgPool2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* kernelSize, const aclIntArray* stride, const aclIntArray* padding,
      bool ceilMode, bool countIncludePad, int64_t divisorOverride, int8_t cubeMathType,
      OUT aclTensor* gradInput);
ACLNN(AdaptiveAvgPool2d, const aclTensor* self, const aclIntArray* outputSize, OUT aclTensor* out);
ACLNN(AdaptiveAvgPool2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      OUT aclTensor* out);
ACLNN(MaxPool2dWithMask, const aclTensor* self, const aclIntArray* kernelSize,
      const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
      bool ceilMode, OUT aclTensor* out, DENSE OUT aclTensor* indices);
ACLNN(MaxPool2dWithMaskBackward, const aclTensor* gradOutput, const aclTensor* self,
      DENSE const aclTensor* indices, const aclIntArray* kernelSize, const aclIntArray* stride,
      const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode,
      OUT aclTensor* gradInput);
ACLNN(AvgPool3d, const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* stride,
      const aclIntArray* padding, bool ceilMode, bool countIncludePad, int64_t divisorOverride,
      OUT aclTensor* out);
ACLNN(AvgPool3dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclIntArray* kernelSize, const aclIntArray* stride, const aclIntArray* padding,
      bool ceilMode, bool countIncludePad, int64_t divisorOverride, OUT aclTensor* output);
ACLNN(AdaptiveAvgPool3d, const aclTensor* self, const aclIntArray* outputSize, OUT aclTensor* out);
ACLNN(AdaptiveAvgPool3dBackward, const aclTensor* gradOutput, const aclTensor* self,
      OUT aclTensor* out);
ACLNN(AdaptiveMaxPool2d, const aclTensor* self, const aclIntArray* outputSize,
      OUT aclTensor* outputOut, OUT aclTensor* indicesOut);
ACLNN(AdaptiveMaxPool2dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* indices, OUT aclTensor* gradInput);
ACLNN(AdaptiveMaxPool3d, const aclTensor* self, const aclIntArray* outputSize,
      OUT aclTensor* outputOut, OUT aclTensor* indicesOut);
ACLNN(AdaptiveMaxPool3dBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* indices, OUT aclTensor* gradInput);
ACLNN(MaxPool2dWithIndices, const aclTensor* self, const aclIntArray* kernelSize,
      const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
      bool ceilMode, OUT aclTensor* out, OUT aclTensor* indices);
ACLNN(MaxPool2dWithIndicesBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* indices, const aclIntArray* kernelSize, const aclIntArray* stride,
      const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode,
      OUT aclTensor* gradInput);
ACLNN(MaxUnpool2d, const aclTensor* self, const aclTensor* indices, const aclIntArray* outputSize,
      OUT aclTensor* out);
ACLNN(MaxUnpool3d, const aclTensor* self, const aclTensor* indices, const aclIntArray* outputSize,
      const aclIntArray* stride, const aclIntArray* padding, OUT aclTensor* outRef);

}  // namespace aclnn
