#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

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
