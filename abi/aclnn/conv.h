// The aclnn entries for convolution, pooling and interpolation.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// Convolution

ACLNN(Convolution, const aclTensor* input, const aclTensor* weight, OPT const aclTensor* bias,
      const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
      bool transposed, OPT const aclIntArray* outputPadding, int64_t groups, OUT aclTensor* output,
      int8_t cubeMathType);
ACLNN(ConvolutionBackward, const aclTensor* gradOutput, const aclTensor* input,
      const aclTensor* weight, OPT const aclIntArray* biasSizes, const aclIntArray* stride,
      const aclIntArray* padding, const aclIntArray* dilation, bool transposed,
      const aclIntArray* outputPadding, int groups, const aclBoolArray* outputMask,
      int8_t cubeMathType, OPT DENSE OUT aclTensor* gradInput, OPT DENSE OUT aclTensor* gradWeight,
      OPT DENSE OUT aclTensor* gradBias);
ACLNN(ConvDepthwise2d, const aclTensor* self, const aclTensor* weight,
      const aclIntArray* kernelSize, OPT const aclTensor* bias, const aclIntArray* stride,
      const aclIntArray* padding, const aclIntArray* dilation, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(ConvTbc, const aclTensor* self, const aclTensor* weight, const aclTensor* bias, int64_t pad,
      OUT aclTensor* output, int8_t cubeMathType);
ACLNN(ConvTbcBackward, const aclTensor* self, const aclTensor* input, const aclTensor* weight,
      const aclTensor* bias, int64_t pad, int8_t cubeMathType, DENSE OUT aclTensor* gradInput,
      DENSE OUT aclTensor* gradWeight, DENSE OUT aclTensor* gradBias);

// Pooling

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
      const aclIntArray* stride, const aclIntArray* padding, DENSE OUT aclTensor* outRef);

// Interpolation and grid sampling

ACLNN(UpsampleBicubic2d, const aclTensor* self, const aclIntArray* outputSize, bool alignCorners,
      double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleBicubic2dAA, const aclTensor* x, const aclIntArray* outputSize, bool alignCorners,
      double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleBicubic2dAAGrad, const aclTensor* gradOutput, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesH, double scalesW,
      OUT aclTensor* out);
ACLNN(UpsampleBicubic2dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesH, double scalesW,
      OUT aclTensor* gradInput);
ACLNN(UpsampleBilinear2d, const aclTensor* self, const aclIntArray* outputSize, bool alignCorners,
      double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleBilinear2dAA, const aclTensor* input, const aclIntArray* outputSize,
      bool alignCorners, double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleBilinear2dAABackward, const aclTensor* gradOutput, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesH, double scalesW,
      OUT aclTensor* out);
ACLNN(UpsampleBilinear2dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesH, double scalesW,
      OUT aclTensor* out);
ACLNN(UpsampleBilinear2dBackwardV2, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesH, double scalesW,
      OUT aclTensor* out);
ACLNN(UpsampleLinear1d, const aclTensor* self, const aclIntArray* outputSize, bool alignCorners,
      double scale, OUT aclTensor* out);
ACLNN(UpsampleLinear1dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scales, OUT aclTensor* out);
ACLNN(UpsampleNearest1d, const aclTensor* self, const aclIntArray* outputSize, OUT aclTensor* out);
ACLNN(UpsampleNearest1dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scales, OUT aclTensor* out);
ACLNN(UpsampleNearest1dV2, const aclTensor* self, const aclIntArray* outputSize, float scaleL,
      OUT aclTensor* out);
ACLNN(UpsampleNearest2d, const aclTensor* self, const aclIntArray* outputSize, OUT aclTensor* out);
ACLNN(UpsampleNearest2dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scalesH, double scalesW, OUT aclTensor* gradInput);
ACLNN(UpsampleNearest2dV2, const aclTensor* self, const aclIntArray* outputSize, float scalesH,
      float scalesW, OUT aclTensor* out);
ACLNN(UpsampleNearest3d, const aclTensor* self, const aclIntArray* outputSize, double scalesD,
      double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleNearest3dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scalesD, double scalesH, double scalesW,
      OUT aclTensor* gradInput);
ACLNN(UpsampleNearestExact1d, const aclTensor* self, const aclIntArray* outputSize, double scales,
      OUT aclTensor* out);
ACLNN(UpsampleNearestExact1dBackward, const aclTensor* gradOutput, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scales, OUT aclTensor* out);
ACLNN(UpsampleNearestExact2d, const aclTensor* self, const aclIntArray* outputSize, double scalesH,
      double scalesW, OUT aclTensor* out);
ACLNN(UpsampleNearestExact2dBackward, const aclTensor* gradOutput, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleNearestExact3d, const aclTensor* self, const aclIntArray* outputSize, double scalesD,
      double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleNearestExact3dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, double scalesD, double scalesH, double scalesW,
      OUT aclTensor* gradInput);
ACLNN(UpsampleTrilinear3d, const aclTensor* self, const aclIntArray* outputSize, bool alignCorners,
      double scalesD, double scalesH, double scalesW, OUT aclTensor* out);
ACLNN(UpsampleTrilinear3dBackward, const aclTensor* gradOut, const aclIntArray* outputSize,
      const aclIntArray* inputSize, bool alignCorners, double scalesD, double scalesH,
      double scalesW, OUT aclTensor* gradInput);
ACLNN(GridSampler2D, const aclTensor* input, const aclTensor* grid, int64_t interpolationMode,
      int64_t paddingMode, bool alignCorners, OUT aclTensor* out);
ACLNN(GridSampler2DBackward, const aclTensor* gradOutput, const aclTensor* input,
      const aclTensor* grid, int64_t interpolationMode, int64_t paddingMode, bool alignCorners,
      OPT const aclBoolArray* outputMask, OUT aclTensor* inputGrad, OUT aclTensor* gridGrad);
ACLNN(GridSampler3D, const aclTensor* input, const aclTensor* grid, int64_t interpolationMode,
      int64_t paddingMode, bool alignCorners, OUT aclTensor* out);
ACLNN(GridSampler3DBackward, const aclTensor* gradOutput, const aclTensor* input,
      const aclTensor* grid, int64_t interpolationMode, int64_t paddingMode, bool alignCorners,
      OPT const aclBoolArray* outputMask, OUT aclTensor* inputGrad, OUT aclTensor* gridGrad);
ACLNN(AffineGrid, const aclTensor* theta, const aclIntArray* size, bool alignCorners,
      OUT aclTensor* out);

// Object detection

ACLNN(RoiAlignV2, const aclTensor* self, const aclTensor* boxes, int64_t pooledHeight,
      int64_t pooledWidth, float spatialScale, int64_t samplingRatio, bool aligned,
      OUT aclTensor* out);
ACLNN(RoiAlignV2Backward, const aclTensor* gradOutput, const aclTensor* boxes,
      const aclIntArray* inputShape, int64_t pooledHeight, int64_t pooledWidth, float spatialScale,
      int64_t samplingRatio, bool aligned, OUT aclTensor* gradInput);

}  // namespace aclnn
