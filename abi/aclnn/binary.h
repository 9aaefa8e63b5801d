#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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

}  // namespace aclnn
