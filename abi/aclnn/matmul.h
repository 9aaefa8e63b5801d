#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(Mm, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addmm, const aclTensor* self, const aclTensor* mat1, const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(BatchMatMul, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(Baddbmm, const aclTensor* self, const aclTensor* batch1, const aclTensor* batch2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Matmul, const aclTensor* self, const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(Addbmm, const aclTensor* self, const aclTensor* batch1, const aclTensor* batch2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addmv, const aclTensor* self, const aclTensor* mat, const aclTensor* vec,
      const aclScalar* alpha, const aclScalar* beta, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(Addr, const aclTensor* self, const aclTensor* vec1, const aclTensor* vec2,
      OPT const aclScalar* betaOptional, OPT const aclScalar* alphaOptional, OUT aclTensor* out);
ACLNN(InplaceAddr, INOUT aclTensor* selfRef, const aclTensor* vec1, const aclTensor* vec2,
      OPT const aclScalar* betaOptional, OPT const aclScalar* alphaOptional);
ACLNN(InplaceAddmm, INOUT const aclTensor* selfRef, const aclTensor* mat1, const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, int8_t cubeMathType);
ACLNN(Dot, const aclTensor* self, const aclTensor* tensor, OUT aclTensor* out);
ACLNN(Mv, const aclTensor* self, const aclTensor* vec, OUT aclTensor* out, int8_t cubeMathType);
ACLNN(MatmulWeightNz, const aclTensor* self, FRACTAL const aclTensor* mat2, OUT aclTensor* out,
      int8_t cubeMathType);
ACLNN(AddmmWeightNz, const aclTensor* self, const aclTensor* mat1, FRACTAL const aclTensor* mat2,
      const aclScalar* beta, const aclScalar* alpha, OUT aclTensor* out, int8_t cubeMathType);

}  // namespace aclnn
