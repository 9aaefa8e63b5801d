#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(Relu, const aclTensor* self, OUT const aclTensor* out);
ACLNN(Silu, const aclTensor* self, OUT aclTensor* out);
ACLNN(GeluV2, const aclTensor* x, int64_t approximate, OUT aclTensor* y);
ACLNN(LeakyRelu, const aclTensor* self, const aclScalar* negativeSlope, OUT aclTensor* out);
ACLNN(Elu, const aclTensor* self, const aclScalar* alpha, const aclScalar* scale,
      const aclScalar* inputScale, OUT aclTensor* out);
ACLNN(Softplus, const aclTensor* self, const aclScalar* beta, const aclScalar* threshold,
      OUT aclTensor* out);
ACLNN(Threshold, const aclTensor* self, const aclScalar* threshold, const aclScalar* value,
      OUT aclTensor* out);
ACLNN(Hardtanh, const aclTensor* self, const aclScalar* clipValueMin, const aclScalar* clipValueMax,
      OUT aclTensor* out);
ACLNN(SiluBackward, const aclTensor* gradOutput, const aclTensor* self, OUT aclTensor* gradInput);
ACLNN(GeluBackwardV2, const aclTensor* gradOutput, const aclTensor* self, char* approximate,
      OUT aclTensor* gradInput);
ACLNN(TanhBackward, const aclTensor* gradOutput, const aclTensor* output, OUT aclTensor* gradInput);
ACLNN(SigmoidBackward, const aclTensor* gradOutput, const aclTensor* output,
      OUT aclTensor* gradInput);
ACLNN(ThresholdBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclScalar* threshold, OUT aclTensor* out);
ACLNN(LeakyReluBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclScalar* negativeSlope, bool selfIsResult, OUT aclTensor* out);
ACLNN(EluBackward, const aclTensor* gradOutput, const aclScalar* alpha, const aclScalar* scale,
      const aclScalar* inputScale, bool isResult, const aclTensor* selfOrResult,
      OUT aclTensor* gradInput);
ACLNN(SoftplusBackward, const aclTensor* gradOutput, const aclTensor* self, const aclScalar* beta,
      const aclScalar* threshold, OUT aclTensor* gradInput);
ACLNN(HardtanhBackward, const aclTensor* gradOutput, const aclTensor* self, const aclScalar* min,
      const aclScalar* max, OUT aclTensor* out);
ACLNN(Softmax, const aclTensor* self, int64_t dim, OUT aclTensor* out);
ACLNN(SoftmaxBackward, const aclTensor* gradOutput, const aclTensor* output, int64_t dim,
      OUT aclTensor* out);
ACLNN(LogSoftmax, const aclTensor* self, int64_t dim, OUT aclTensor* out);
ACLNN(LogSoftmaxBackward, const aclTensor* gradOutput, const aclTensor* output, int64_t dim,
      OUT aclTensor* out);
ACLNN(Gelu, const aclTensor* self, OUT aclTensor* out);
ACLNN(GeluBackward, const aclTensor* gradOutput, const aclTensor* self,
      OUT const aclTensor* gradInput);
ACLNN(InplaceRelu, INOUT aclTensor* selfRef);
ACLNN(Celu, const aclTensor* self, const aclScalar* alpha, OUT aclTensor* out);
ACLNN(Hardshrink, const aclTensor* self, const aclScalar* lambd, OUT aclTensor* out);
ACLNN(Hardsigmoid, const aclTensor* self, OUT aclTensor* out);
ACLNN(Hardswish, const aclTensor* self, OUT const aclTensor* out);
ACLNN(Mish, const aclTensor* self, OUT aclTensor* out);
ACLNN(Softshrink, const aclTensor* self, const aclScalar* lambd, OUT aclTensor* out);
ACLNN(FastGelu, const aclTensor* self, OUT aclTensor* out);
ACLNN(HardshrinkBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclScalar* lambd, OUT aclTensor* gradInput);
ACLNN(HardsigmoidBackward, const aclTensor* gradOutput, const aclTensor* self, OUT aclTensor* out);
ACLNN(HardswishBackward, const aclTensor* gradOutput, const aclTensor* self, OUT aclTensor* out);
ACLNN(HardswishBackwardV2, const aclTensor* gradOutput, const aclTensor* self, OUT aclTensor* out);
ACLNN(MishBackward, const aclTensor* gradOutput, const aclTensor* self, OUT aclTensor* gradInput);
ACLNN(SoftshrinkBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclScalar* lambda, OUT aclTensor* gradInput);
ACLNN(FastGeluBackward, const aclTensor* gradOutput, const aclTensor* self,
      OUT aclTensor* gradInput);
ACLNN(Glu, const aclTensor* self, int64_t dim, OUT const aclTensor* out);
ACLNN(GluBackward, const aclTensor* gradOut, const aclTensor* self, int64_t dim,
      OUT const aclTensor* out);
ACLNN(Prelu, const aclTensor* self, const aclTensor* weight, OUT aclTensor* out);
ACLNN(PreluBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* weight,
      OUT aclTensor* gradInput, OUT aclTensor* gradWeight);
ACLNN(LogSigmoidForward, const aclTensor* self, OUT aclTensor* out, OUT aclTensor* buffer);
ACLNN(LogSigmoidBackward, const aclTensor* gradOutput, const aclTensor* self,
      const aclTensor* buffer, OUT aclTensor* gradInput);
ACLNN(InplaceCelu, INOUT aclTensor* selfRef, const aclScalar* alpha);
ACLNN(InplaceElu, INOUT aclTensor* selfRef, const aclScalar* alpha, const aclScalar* scale,
      const aclScalar* inputScale);
ACLNN(InplaceHardsigmoid, INOUT const aclTensor* self);
ACLNN(InplaceHardswish, INOUT const aclTensor* self);
ACLNN(InplaceHardtanh, INOUT aclTensor* selfRef, const aclScalar* clipValueMin,
      const aclScalar* clipValueMax);
ACLNN(InplaceLeakyRelu, INOUT aclTensor* selfRef, const aclScalar* negativeSlope);
ACLNN(InplaceMish, INOUT aclTensor* selfRef);
ACLNN(InplaceThreshold, INOUT aclTensor* selfRef, const aclScalar* threshold,
      const aclScalar* value);

}  // namespace aclnn
