// Triangular systems and the Cholesky factorization.
#include <ATen/native/LinearAlgebraUtils.h>
#include "csrc/dispatch/structured.h"
#include "csrc/ops/matmul/matrices.h"

namespace npu {
namespace {

Tensor solve_triangular_kernel(In a, In rhs, bool upper, bool left, bool unit) {
  at::native::checkInputsSolver(a, rhs, left, "linalg.solve_triangular");
  check_factorable(a, "linalg.solve_triangular");
  const Tensor b = rhs.to(a.scalar_type());
  return left ? solve_triangle(a, b, upper, unit)
              : solve_triangle(a.mT(), b.mT(), !upper, unit).mT();
}

void triangular_solve(In b, In a, bool upper, bool transpose, bool unit, Out x, Out copy) {
  x.copy_(
      solve_triangular_kernel(transpose ? a.mT() : a, b, upper != transpose, /*left=*/true, unit));
  copy.copy_(a);
}

// Composed, since CANN's entry does not report a matrix that is not positive definite.
void cholesky(In self, bool upper, bool check_errors, Out out, Out info) {
  const Tensor work = (upper ? self.mH() : self).clone(at::MemoryFormat::Contiguous);
  for (int64_t k = 0; k < work.size(-1) && work.numel() > 0; ++k) {
    const Tensor column = work.slice(-2, k).narrow(-1, k, 1);
    const Tensor root = at::real(column.narrow(-2, 0, 1)).sqrt();
    column.narrow(-2, 0, 1).copy_(root);
    const Tensor below = column.slice(-2, 1).div_(root);
    work.slice(-2, k + 1).slice(-1, k + 1).sub_(below * below.mH());
  }
  out.copy_(upper ? work.tril().mH() : work.tril());
  info.copy_(first_failure(~(at::real(diagonals(work)) > 0)));
  if (check_errors) at::_linalg_check_errors(info, "linalg.cholesky_ex", self.dim() == 2);
}

Tensor cholesky_solve(In b, In factor, bool upper) {
  const Tensor lower = upper ? factor.mH() : factor;
  return solve_triangular_kernel(lower.mH(),
                                 solve_triangular_kernel(lower, b, /*upper=*/false, true, false),
                                 /*upper=*/true, true, false);
}

Tensor cholesky_inverse(In factor, bool upper) {
  at::native::squareCheckInputs(factor, "cholesky_inverse");
  at::_linalg_check_errors(first_failure(diagonals(factor) == 0).to(at::kInt), "cholesky_inverse",
                           factor.dim() == 2);
  return npu::cholesky_solve(identity_like(factor), factor, upper);
}

}  // namespace

ATEN_KERNELS {
  define("linalg_solve_triangular", solve_triangular_kernel);
  define_structured<at::meta::structured_triangular_solve, 2>({"triangular_solve", "X"},
                                                              Body<triangular_solve>());
  define_structured<at::meta::structured_linalg_cholesky_ex, 2>({"linalg_cholesky_ex", "L"},
                                                                Body<cholesky>());
  define("cholesky", at::linalg_cholesky);
  define("_cholesky_solve_helper", cholesky_solve);
  define("cholesky_inverse", cholesky_inverse);
}

}  // namespace npu
