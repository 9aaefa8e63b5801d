#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(ForeachAddScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMulScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachDivScalarV2, const aclTensorList* x, const aclScalar* scalar, OUT aclTensorList* out);
ACLNN(ForeachAddScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachMulScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachDivScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachSqrt, const aclTensorList* x, OUT aclTensorList* out);
ACLNN(ForeachNeg, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachAddListV2, const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,
      OUT aclTensorList* out);
ACLNN(ForeachSubListV2, DENSE const aclTensorList* x1, DENSE const aclTensorList* x2,
      const aclScalar* alpha, DENSE OUT aclTensorList* out);
ACLNN(ForeachMulList, const aclTensorList* x1, const aclTensorList* x2, OUT aclTensorList* out);
ACLNN(ForeachDivList, const aclTensorList* x1, const aclTensorList* x2, OUT aclTensorList* out);
ACLNN(ForeachMaximumList, const aclTensorList* x1, const aclTensorList* x2,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachLerpScalar, const aclTensorList* x1, const aclTensorList* x2, const aclScalar* weight,
      OUT aclTensorList* out);
ACLNN(ForeachAddcmulScalarV2, DENSE const aclTensorList* x1, DENSE const aclTensorList* x2,
      DENSE const aclTensorList* x3, const aclScalar* scalar, DENSE OUT aclTensorList* out);
ACLNN(ForeachAddcdivScalarV2, DENSE const aclTensorList* x1, DENSE const aclTensorList* x2,
      DENSE const aclTensorList* x3, const aclScalar* scalar, DENSE OUT aclTensorList* out);
ACLNN(ForeachNorm, const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachZeroInplace, DENSE OUT const aclTensorList* x);
ACLNN(ForeachAbs, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachAcos, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachAsin, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachAtan, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachCos, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachCosh, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachErf, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachErfc, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachExp, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachExpm1, const aclTensorList* x, OUT const aclTensorList* out);
ACLNN(ForeachLog, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachLog10, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachLog1p, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachLog2, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachReciprocal, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachSigmoid, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachSign, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachSin, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachSinh, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachTan, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachTanh, const aclTensorList* x, DENSE OUT const aclTensorList* out);
ACLNN(ForeachCopy, const aclTensorList* x, OUT aclTensorList* out);
ACLNN(ForeachLerpList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* weight, OUT aclTensorList* out);
ACLNN(ForeachMinimumList, const aclTensorList* x1, const aclTensorList* x2,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachPowList, const aclTensorList* x1, const aclTensorList* x2,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachMaximumScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMinimumScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachPowScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachSubScalarV2, DENSE const aclTensorList* x, const aclScalar* scalar,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachMaximumScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachMinimumScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachPowScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachSubScalarList, const aclTensorList* x, const aclScalarList* scalars,
      DENSE OUT const aclTensorList* out);
ACLNN(ForeachRoundOffNumberV2, DENSE const aclTensorList* x, const aclScalar* roundMode,
      DENSE OUT aclTensorList* out);
ACLNN(ForeachAddcdivScalarList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclTensor* scalars, OUT aclTensorList* out);
ACLNN(ForeachAddcmulScalarList, const aclTensorList* x1, const aclTensorList* x2,
      const aclTensorList* x3, const aclTensor* scalars, DENSE OUT const aclTensorList* out);
ACLNN(ForeachPowScalarAndTensor, const aclScalar* scalar, const aclTensorList* x,
      DENSE OUT const aclTensorList* out);

}  // namespace aclnn
