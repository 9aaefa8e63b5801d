// Helpers for the linear algebra operators. Each tensor is a batch of matrices.
#pragma once

#include <ATen/ExpandUtils.h>

#include "abi/aclnn/linalg.h"
#include "csrc/launch/dimensions.h"
#include "csrc/launch/launch.h"

namespace npu {

inline Tensor diagonals(In matrices) { return matrices.diagonal(0, -2, -1); }

inline Tensor identity_like(In matrices) {
  return at::eye(matrices.size(-1), matrices.options()).expand_as(matrices);
}

// Accepts the dtypes that the CPU and CUDA can factorize.
inline void check_factorable(In matrices, const char* name) {
  TORCH_CHECK(matrices.dim() >= 2, name, ": The input tensor must have at least 2 dimensions.");
  const ScalarType real = c10::toRealValueType(matrices.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(real == at::kFloat || real == at::kDouble, '"', name,
                              "\" not implemented for ", matrices.scalar_type());
}

// Returns LAPACK's `info`: the 1-based index of the first failure along the last dimension, or 0.
inline Tensor first_failure(In failed) {
  return ((failed.cumsum(-1) == 0).sum(-1) + 1) * failed.any(-1);
}

// Solves A X = B for X. Only the given triangle of A is read.
inline Tensor solve_triangle(In a, In b, bool upper, bool unit) {
  const auto batch =
      at::infer_size_dimvector(ending_in(a.sizes(), {1, 1}), ending_in(b.sizes(), {1, 1}));
  Tensor x = empty_on(b, ending_in(batch, {b.size(-2), b.size(-1)}));
  if (x.numel() == 0) return x;
  // CANN's own unit diagonal works only in float32, and only if the stored diagonal is finite.
  const Tensor matrices = unit ? a.clone() : a;
  if (unit) diagonals(matrices).fill_(1);
  launch(aclnn::TriangularSolve, b, matrices, upper, /*transpose=*/false, /*unitriangular=*/false,
         x, empty_on(a, ending_in(batch, {a.size(-2), a.size(-1)})));
  return x;
}

}  // namespace npu
