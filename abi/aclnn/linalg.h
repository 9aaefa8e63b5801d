// The aclnn entries for linear algebra.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(Inverse, const aclTensor* self, OUT aclTensor* out);
ACLNN(LinalgCholesky, const aclTensor* self, bool upper, OUT aclTensor* out);
ACLNN(LinalgCross, const aclTensor* self, const aclTensor* other, int64_t dim, OUT aclTensor* out);
ACLNN(LinalgQr, const aclTensor* self, int64_t mode, OUT aclTensor* Q, OUT aclTensor* R);
ACLNN(Slogdet, const aclTensor* self, OUT aclTensor* signOut, OUT aclTensor* logOut);
ACLNN(Svd, const aclTensor* input, bool fullMatrices, bool computeUV, OUT aclTensor* sigma,
      OUT aclTensor* u, OUT aclTensor* v);
ACLNN(TriangularSolve, const aclTensor* self, const aclTensor* A, bool upper, bool transpose,
      bool unitriangular, OUT aclTensor* xOut, OPT OUT aclTensor* mOut);
ACLNN(Cdist, const aclTensor* x1, const aclTensor* x2, float p, int64_t compute_mode,
      OUT aclTensor* out);
ACLNN(CdistBackward, const aclTensor* grad, const aclTensor* x1, const aclTensor* x2,
      const aclTensor* cdist, float p, OUT aclTensor* out);
ACLNN(Pdist, const aclTensor* self, float p, OUT aclTensor* out);

}  // namespace aclnn
