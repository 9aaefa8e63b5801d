#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
      const aclBoolArray* outputMask, OPT OUT aclTensor* inputGrad, OPT OUT aclTensor* gridGrad);
ACLNN(GridSampler3D, const aclTensor* input, const aclTensor* grid, int64_t interpolationMode,
      int64_t paddingMode, bool alignCorners, OUT aclTensor* out);
ACLNN(GridSampler3DBackward, const aclTensor* gradOutput, const aclTensor* input,
      const aclTensor* grid, int64_t interpolationMode, int64_t paddingMode, bool alignCorners,
      const aclBoolArray* outputMask, OPT OUT aclTensor* inputGrad, OPT OUT aclTensor* gridGrad);
ACLNN(AffineGrid, const aclTensor* theta, const aclIntArray* size, bool alignCorners,
      OUT aclTensor* out);

}  // namespace aclnn
