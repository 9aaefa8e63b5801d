#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
ACLNN(Logit, const aclTensor* input, double eps, OUT const aclTensor* out);
ACLNN(LogitGrad, const aclTensor* x, const aclTensor* dy, double eps, OUT const aclTensor* out);
ACLNN(AngleV2, const aclTensor* x, OUT const aclTensor* out);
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

}  // namespace aclnn
