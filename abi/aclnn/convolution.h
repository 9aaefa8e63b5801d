#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(Convolution, const aclTensor* input, const aclTensor* weight, OPT const aclTensor* bias,
      const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
      bool transposed, const aclIntArray* outputPadding, int64_t groups, OUT aclTensor* output,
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

}  // namespace aclnn
