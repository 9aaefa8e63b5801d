// Linear algebra and distances. CANN does not say what a singular or indefinite matrix gives. Here
// that is a fault.
#include "abi/aclnn/linalg.h"

#include "emulator/opapi/kernel.h"

namespace emu {

KERNEL(Inverse, [](In self, Out out) { store(out, at::linalg_inv(widened(self))); });
KERNEL(LinalgCholesky,
       [](In self, bool upper, Out out) { store(out, at::linalg_cholesky(widened(self), upper)); });
KERNEL(LinalgCross, [](In self, In other, int64_t dim, Out out) {
  store(out, at::linalg_cross(self.expand_as(out), other.expand_as(out),
                              dim < 0 ? dim : dim - self.dim()));
});
KERNEL(Slogdet,
       [](In self, Out sign, Out logarithm) { store(sign, logarithm, at::linalg_slogdet(self)); });
KERNEL(LinalgQr, [](In self, int64_t mode, Out q, Out r) {
  store(q, r, at::linalg_qr(widened(self), mode == 1 ? "complete" : mode == 2 ? "r" : "reduced"));
});
KERNEL(Svd, [](In self, bool full, bool with_vectors, Out values, Out u, Out v) {
  const auto [left, found, right] = at::_linalg_svd(self, full, with_vectors);
  store(values, found);
  if (with_vectors) store(u, v, {left, right.mH()});
});
KERNEL(TriangularSolve, [](In self, In matrix, bool upper, bool transpose, bool unit, Out solution,
                           Out matrix_copy) {
  Tensor used = matrix;
  if (unit) {
    // The diagonal is multiplied by 0 and then raised by 1, so an infinite element becomes NaN.
    used = matrix.clone();
    used.diagonal(0, -2, -1).mul_(0).add_(1);
  }
  // A complex matrix is conjugated as well as transposed.
  store(solution,
        at::linalg_solve_triangular(transpose ? used.mH() : used, self, upper != transpose));
  if (matrix_copy.defined()) matrix_copy.copy_(matrix);
});

KERNEL(Cdist, [](In first, In second, float order, int64_t /*mode*/, Out out) {
  constexpr int64_t kWithoutMatmul = 2;
  store(out, at::cdist(widened(first), widened(second), order, kWithoutMatmul));
});
KERNEL(CdistBackward, [](In grad, In first, In second, In distances, float order, Out out) {
  store(out, at::_cdist_backward(widened(grad).contiguous(), widened(first), widened(second),
                                 order == -1 ? INFINITY : order, widened(distances).contiguous()));
});
KERNEL(Pdist, [](In self, float order, Out out) { store(out, at::pdist(widened(self), order)); });

}  // namespace emu
