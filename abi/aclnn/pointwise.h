// The aclnn entries for pointwise operators.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// One operand

ACLNN(Abs, const aclTensor* self, OUT aclTensor* out);
ACLNN(Neg, const aclTensor* self, OUT aclTensor* out);
ACLNN(Exp, const aclTensor* self, OUT aclTensor* out);
ACLNN(Exp2, const aclTensor* self, OUT aclTensor* out);
ACLNN(Expm1, const aclTensor* self, OUT aclTensor* out);
ACLNN(Log, const aclTensor* self, OUT aclTensor* out);
ACLNN(Log2, const aclTensor* self, OUT const aclTensor* out);
ACLNN(Log10, const aclTensor* self, OUT aclTensor* out);
ACLNN(Log1p, const aclTensor* self, OUT aclTensor* out);
ACLNN(Sqrt, const aclTensor* self, OUT aclTensor* out);
ACLNN(Rsqrt, const aclTensor* self, OUT aclTensor* out);
ACLNN(Reciprocal, const aclTensor* self, OUT aclTensor* out);
ACLNN(Sin, const aclTensor* self, OUT aclTensor* out);
ACLNN(Cos, const aclTensor* input, OUT aclTensor* out);
ACLNN(Tanh, const aclTensor* self, OUT aclTensor* out);
ACLNN(Sigmoid, const aclTensor* self, OUT aclTensor* out);
ACLNN(Erf, const aclTensor* self, OUT aclTensor* out);
ACLNN(Erfinv, const aclTensor* self, OUT aclTensor* out);
ACLNN(Floor, const aclTensor* self, OUT aclTensor* out);
ACLNN(Ceil, const aclTensor* self, OUT aclTensor* out);
ACLNN(Round, const aclTensor* self, OUT aclTensor* out);
ACLNN(Trunc, const aclTensor* self, OUT aclTensor* out);
ACLNN(Sign, const aclTensor* self, OUT aclTensor* result);
ACLNN(BitwiseNot, const aclTensor* self, OUT aclTensor* out);
ACLNN(LogicalNot, const aclTensor* self, OUT aclTensor* out);
ACLNN(NanToNum, const aclTensor* self, float nan, float posinf, float neginf, OUT aclTensor* out);
ACLNN(IsFinite, const aclTensor* self, OUT aclTensor* out);
ACLNN(InplaceSqrt, INOUT aclTensor* self);
ACLNN(InplaceReciprocal, INOUT const aclTensor* selfRef);
ACLNN(InplaceExp, INOUT aclTensor* selfRef);
ACLNN(InplaceLog, INOUT aclTensor* selfRef);
ACLNN(InplaceTanh, INOUT aclTensor* selfRef);
ACLNN(InplaceRsqrt, INOUT aclTensor* selfRef);
ACLNN(InplaceErfinv, INOUT const aclTensor* selfRef);
ACLNN(Acos, const aclTensor* input, OUT aclTensor* out);
ACLNN(Acosh, const aclTensor* self, OUT aclTensor* out);
ACLNN(Asin, const aclTensor* self, OUT aclTensor* out);
ACLNN(Asinh, const aclTensor* input, OUT aclTensor* out);
ACLNN(Atan, const aclTensor* input, OUT aclTensor* out);
ACLNN(Atanh, const aclTensor* input, OUT aclTensor* out);
ACLNN(Cosh, const aclTensor* self, OUT aclTensor* out);
ACLNN(Sinh, const aclTensor* self, OUT aclTensor* out);
ACLNN(Tan, const aclTensor* self, OUT aclTensor* out);
ACLNN(Erfc, const aclTensor* self, OUT aclTensor* out);
ACLNN(Frac, const aclTensor* input, OUT aclTensor* out);
ACLNN(Sinc, const aclTensor* self, OUT aclTensor* out);
ACLNN(Signbit, const aclTensor* self, OUT aclTensor* out);
ACLNN(RoundDecimals, const aclTensor* self, int64_t decimals, OUT aclTensor* out);
ACLNN(Logit, const aclTensor* input, double eps, DENSE OUT const aclTensor* out);
ACLNN(LogitGrad, const aclTensor* x, const aclTensor* dy, double eps,
      DENSE OUT const aclTensor* out);
ACLNN(AngleV2, const aclTensor* x, DENSE OUT const aclTensor* out);
ACLNN(IsNegInf, const aclTensor* self, OUT aclTensor* out);
ACLNN(IsPosInf, const aclTensor* self, OUT aclTensor* out);
ACLNN(InplaceAcos, INOUT aclTensor* inputRef);
ACLNN(InplaceAcosh, INOUT aclTensor* selfRef);
ACLNN(InplaceAsin, INOUT aclTensor* selfRef);
ACLNN(InplaceAsinh, INOUT aclTensor* inputRef);
ACLNN(InplaceAtan, INOUT aclTensor* inputRef);
ACLNN(InplaceAtanh, INOUT aclTensor* inputRef);
ACLNN(InplaceCos, INOUT aclTensor* inputRef);
ACLNN(InplaceCosh, INOUT aclTensor* selfRef);
ACLNN(InplaceErf, INOUT aclTensor* selfRef);
ACLNN(InplaceErfc, INOUT const aclTensor* selfRef);
ACLNN(InplaceExp2, INOUT aclTensor* selfRef);
ACLNN(InplaceExpm1, INOUT aclTensor* selfRef);
ACLNN(InplaceFloor, INOUT aclTensor* selfRef);
ACLNN(InplaceFrac, INOUT aclTensor* inputRef);
ACLNN(InplaceLog10, INOUT aclTensor* selfRef);
ACLNN(InplaceLog1p, INOUT aclTensor* selfRef);
ACLNN(InplaceLog2, INOUT const aclTensor* selfRef);
ACLNN(InplaceLogicalNot, INOUT aclTensor* selfRef);
ACLNN(InplaceNanToNum, INOUT aclTensor* selfRef, float nan, float posinf, float neginf);
ACLNN(InplaceRoundDecimals, INOUT aclTensor* selfRef, int64_t decimals);
ACLNN(InplaceSigmoid, INOUT aclTensor* selfRef);
ACLNN(InplaceSin, INOUT aclTensor* selfRef);
ACLNN(InplaceSinc, INOUT aclTensor* selfRef);
ACLNN(InplaceSinh, INOUT aclTensor* selfRef);
ACLNN(InplaceTan, INOUT const aclTensor* selfRef);

// Two or three operands

ACLNN(Add, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Adds, const aclTensor* self, const aclScalar* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Sub, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Subs, const aclTensor* self, const aclScalar* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Rsubs, const aclTensor* self, const aclScalar* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Mul, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(Muls, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(Div, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(Divs, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(DivMod, const aclTensor* self, const aclTensor* other, int mode, OUT aclTensor* out);
ACLNN(DivMods, const aclTensor* self, const aclScalar* other, int mode, OUT aclTensor* out);
ACLNN(FloorDivide, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(FloorDivides, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(RemainderTensorTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(RemainderTensorScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(FmodTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(FmodScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(PowTensorTensor, const aclTensor* self, const aclTensor* exponent, OUT aclTensor* out);
ACLNN(PowTensorScalar, const aclTensor* self, const aclScalar* exponent, OUT const aclTensor* out);
ACLNN(PowScalarTensor, const aclScalar* self, const aclTensor* exponent, OUT const aclTensor* out);
ACLNN(Maximum, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(Minimum, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(EqTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(EqScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(NeTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(NeScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(LtTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LtScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(LeTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LeScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(GtTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(GtScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(GeTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(GeScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(LogicalAnd, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LogicalOr, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LogicalXor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(BitwiseAndTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(BitwiseAndScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(BitwiseOrTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(BitwiseOrScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(BitwiseXorTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(BitwiseXorScalar, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(Addcmul, const aclTensor* self, const aclTensor* tensor1, const aclTensor* tensor2,
      const aclScalar* value, OUT aclTensor* out);
ACLNN(Addcdiv, const aclTensor* self, const aclTensor* tensor1, const aclTensor* tensor2,
      const aclScalar* value, OUT const aclTensor* out);
ACLNN(Lerp, const aclTensor* self, const aclTensor* end, const aclTensor* weight,
      OUT aclTensor* out);
ACLNN(Lerps, const aclTensor* self, const aclTensor* end, const aclScalar* weight,
      OUT aclTensor* out);
ACLNN(SWhere, const aclTensor* condition, const aclTensor* self, const aclTensor* other,
      OUT aclTensor* out);
ACLNN(Clamp, const aclTensor* self, OPT const aclScalar* clipValueMin,
      OPT const aclScalar* clipValueMax, OUT aclTensor* out);
ACLNN(ClampTensor, const aclTensor* self, OPT const aclTensor* clipValueMin,
      OPT const aclTensor* clipValueMax, OUT aclTensor* out);
ACLNN(InplaceMaskedFillScalar, INOUT aclTensor* selfRef, const aclTensor* mask,
      const aclScalar* value);
ACLNN(InplaceMaskedFillTensor, INOUT aclTensor* selfRef, const aclTensor* mask,
      const aclTensor* value);
ACLNN(InplaceAdd, INOUT const aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha);
ACLNN(InplaceAdds, INOUT const aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha);
ACLNN(InplaceSub, INOUT aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha);
ACLNN(InplaceSubs, INOUT aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha);
ACLNN(InplaceMul, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceMuls, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceDiv, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceDivs, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceAddcmul, INOUT const aclTensor* selfRef, const aclTensor* tensor1,
      const aclTensor* tensor2, const aclScalar* value);
ACLNN(InplaceAddcdiv, INOUT const aclTensor* selfRef, const aclTensor* tensor1,
      const aclTensor* tensor2, const aclScalar* value);
ACLNN(InplaceLerps, INOUT aclTensor* selfRef, const aclTensor* end, const aclScalar* weight);
ACLNN(ClampMin, const aclTensor* self, const aclScalar* clipValueMin, OUT aclTensor* out);
ACLNN(ClampMax, const aclTensor* self, const aclScalar* clipValueMax, OUT aclTensor* out);
ACLNN(Atan2, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(Gcd, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LeftShift, const aclTensor* self, const aclTensor* shiftBits, OUT aclTensor* out);
ACLNN(LeftShifts, const aclTensor* self, const aclScalar* shiftBits, OUT aclTensor* out);
ACLNN(RightShift, const aclTensor* input, const aclTensor* shiftBits, OUT aclTensor* out);
ACLNN(LogAddExp, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(LogAddExp2, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(XLogYTensor, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(XLogYScalarOther, const aclTensor* self, const aclScalar* other, OUT aclTensor* out);
ACLNN(XLogYScalarSelf, const aclScalar* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(Complex, const aclTensor* real, const aclTensor* imag, OUT aclTensor* out);
ACLNN(Polar, const aclTensor* input, const aclTensor* angle, OUT aclTensor* out);
ACLNN(AddRelu, const aclTensor* self, const aclTensor* other, aclScalar* alpha, OUT aclTensor* out);
ACLNN(Rsub, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(RemainderScalarTensor, const aclScalar* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(ClampMaxTensor, const aclTensor* self, const aclTensor* max, OUT aclTensor* out);
ACLNN(ClampMinTensor, const aclTensor* self, const aclTensor* clipValueMin, OUT aclTensor* out);
ACLNN(IsClose, const aclTensor* self, const aclTensor* other, double rtol, double atol,
      bool equalNan, OUT aclTensor* out);
ACLNN(AddV3, const aclScalar* self, const aclTensor* other, const aclScalar* alpha,
      OUT aclTensor* out);
ACLNN(Equal, const aclTensor* self, const aclTensor* other, OUT aclTensor* out);
ACLNN(InplaceAtan2, INOUT aclTensor* selfRef, aclTensor* other);
ACLNN(InplaceAddRelu, INOUT aclTensor* selfRef, const aclTensor* other, aclScalar* alpha);
ACLNN(InplaceBitwiseAndScalar, INOUT const aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceBitwiseAndTensor, INOUT const aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceBitwiseXorScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceBitwiseXorTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceClampMax, INOUT const aclTensor* selfRef, const aclScalar* clipValueMax);
ACLNN(InplaceClampMaxTensor, INOUT aclTensor* selfRef, const aclTensor* max);
ACLNN(InplaceClampMinTensor, INOUT aclTensor* selfRef, const aclTensor* clipValueMin);
ACLNN(InplaceDivMod, INOUT aclTensor* selfRef, const aclTensor* other, int mode);
ACLNN(InplaceDivMods, INOUT aclTensor* selfRef, const aclScalar* other, int mode);
ACLNN(InplaceEqScalar, INOUT const aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceEqTensor, INOUT const aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceFloorDivide, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceFloorDivides, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceFmodScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceFmodTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceGeScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceGeTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceGtScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceGtTensor, INOUT const aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceLeScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceLeTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceLtScalar, INOUT const aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceLtTensor, INOUT const aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceNeScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceNeTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceLerp, INOUT aclTensor* selfRef, const aclTensor* end, const aclTensor* weight);
ACLNN(InplaceLogicalAnd, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceLogicalOr, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplacePowTensorScalar, INOUT const aclTensor* self, const aclScalar* exponent);
ACLNN(InplacePowTensorTensor, INOUT const aclTensor* self, const aclTensor* exponent);
ACLNN(InplaceRemainderTensorScalar, INOUT aclTensor* selfRef, const aclScalar* other);
ACLNN(InplaceRemainderTensorTensor, INOUT aclTensor* selfRef, const aclTensor* other);
ACLNN(InplaceXLogYScalarOther, INOUT aclTensor* selfRef, const aclScalar* other);

// Activations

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
      const aclScalar* lambd, OUT aclTensor* gradInput);
ACLNN(FastGeluBackward, const aclTensor* gradOutput, const aclTensor* self,
      OUT aclTensor* gradInput);
ACLNN(Glu, const aclTensor* self, int64_t dim, OUT const aclTensor* out);
ACLNN(GluBackward, const aclTensor* gradOut, const aclTensor* self, int64_t dim,
      OUT const aclTensor* out);
ACLNN(Prelu, const aclTensor* self, const aclTensor* weight, OUT aclTensor* out);
ACLNN(PreluBackward, const aclTensor* gradOutput, const aclTensor* self, const aclTensor* weight,
      OUT aclTensor* gradInput, OUT aclTensor* gradWeight);
ACLNN(LogSigmoidForward, const aclTensor* self, OUT aclTensor* out, OPT OUT aclTensor* buffer);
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

// Lists of tensors

ACLNN(ForeachAddScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMulScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachDivScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachAddScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachMulScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachDivScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachSqrt, const aclTensorList* x, OUT aclTensorList* out);
ACLNN(ForeachNeg, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachAddListV2, const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachSubListV2, const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMulList, const aclTensorList* x1, const aclTensorList* x2, OUT aclTensorList* out);
ACLNN(ForeachDivList, const aclTensorList* x1, const aclTensorList* x2, OUT aclTensorList* out);
ACLNN(ForeachMaximumList, const aclTensorList* x1, const aclTensorList* x2,
      OUT const aclTensorList* out);
ACLNN(ForeachLerpScalar, const aclTensorList* x1, const aclTensorList* x2, const aclScalar* weight,
      OUT aclTensorList* out);
ACLNN(ForeachAddcmulScalarV2, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclScalar* scalar, DENSE OUT aclTensorList* out);
ACLNN(ForeachAddcdivScalarV2, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclScalar* scalar, DENSE OUT aclTensorList* out);
ACLNN(ForeachNorm, const aclTensorList* x, const aclScalar* scalar, OUT const aclTensorList* out);
ACLNN(ForeachZeroInplace, DENSE OUT const aclTensorList* x);
ACLNN(ForeachAbs, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachAcos, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachAsin, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachAtan, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachCos, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachCosh, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachErf, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachErfc, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachExp, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachExpm1, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachLog, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachLog10, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachLog1p, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachLog2, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachReciprocal, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachSigmoid, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachSign, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachSin, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachSinh, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachTan, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachTanh, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachCopy, const aclTensorList* x, OUT aclTensorList* out);
ACLNN(ForeachLerpList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* weight, OUT aclTensorList* out);
ACLNN(ForeachMinimumList, const aclTensorList* x1, const aclTensorList* x2,
      OUT const aclTensorList* out);
ACLNN(ForeachPowList, const aclTensorList* x1, const aclTensorList* x2,
      OUT const aclTensorList* out);
ACLNN(ForeachMaximumScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMinimumScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachPowScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachSubScalarV2, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMaximumScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachMinimumScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachPowScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachSubScalarList, const aclTensorList* x, const aclScalarList* scalars,
      OUT const aclTensorList* out);
ACLNN(ForeachRoundOffNumberV2, const aclTensorList* x, const aclScalar* roundMode,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachAddcdivScalarList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclTensor* scalars, OUT aclTensorList* out);
ACLNN(ForeachAddcmulScalarList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclTensor* scalars, OUT const aclTensorList* out);
ACLNN(ForeachPowScalarAndTensor, const aclScalar* scalar, const aclTensorList* x,
      OUT const aclTensorList* out);

// Gated activations

ACLNN(SwiGlu, const aclTensor* x, int64_t dim, DENSE OUT const aclTensor* out);
ACLNN(SwiGluGrad, const aclTensor* yGrad, const aclTensor* x, int64_t dim,
      DENSE OUT const aclTensor* out);
ACLNN(ClippedSwiglu, DENSE const aclTensor* x, DENSE OPT const aclTensor* groupIndexOptional,
      int64_t dim, double alpha, double limit, double bias, bool interleaved,
      DENSE OUT const aclTensor* out);
ACLNN(GeluMul, const aclTensor* input, OPT char* approximateOptional,
      DENSE OUT const aclTensor* out);
ACLNN(SwiGluQuantV2, DENSE const aclTensor* x, DENSE OPT const aclTensor* smoothScalesOptional,
      DENSE OPT const aclTensor* offsetsOptional, DENSE OPT const aclTensor* groupIndexOptional,
      bool activateLeft, OPT char* quantModeOptional, int64_t groupListType, int64_t dstType,
      DENSE OUT const aclTensor* yOut, DENSE OUT const aclTensor* scaleOut);
ACLNN(DequantSwigluQuantV2, DENSE const aclTensor* x,
      DENSE OPT const aclTensor* weightScaleOptional,
      DENSE OPT const aclTensor* activationScaleOptional, DENSE OPT const aclTensor* biasOptional,
      DENSE OPT const aclTensor* quantScaleOptional, DENSE OPT const aclTensor* quantOffsetOptional,
      DENSE OPT const aclTensor* groupIndexOptional, bool activateLeft, OPT char* quantModeOptional,
      int64_t dstType, OPT char* roundModeOptional, int64_t activateDim, int64_t swigluMode,
      double clampLimit, double gluAlpha, double gluBias, DENSE OUT const aclTensor* yOut,
      DENSE OUT const aclTensor* scaleOut);
ACLNN(ScaledMaskedSoftmax, const aclTensor* x, const aclTensor* mask, double scale,
      bool fixedTriuMask, DENSE OUT aclTensor* y);
ACLNN(ScaledMaskedSoftmaxBackward, const aclTensor* gradOutput, const aclTensor* y,
      const aclTensor* mask, double scale, bool fixTriuMask, DENSE OUT aclTensor* out);

}  // namespace aclnn
