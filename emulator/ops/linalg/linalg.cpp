// Linear algebra and distances. CANN does not say what a singular or indefinite matrix gives. Here
// that is a fault.
#include "abi/aclnn/linalg.h"

#include "emulator/opapi/kernel.h"

namespace emu {

KERNEL(Inverse, [](In self, Out out) { store(out, at::linalg_inv(widened(self))); });
KERNEL(LinalgCholesky,
       [](In self, bool upper, Out out) { store(out, at::linalg_cholesky(widened(self), upper)); });
KERNEL(LinalgCross, [](In self, In other, int64_t dim, Out out) {
  store(out, at::linalg_cross(self, other, dim));
});
KERNEL(Slogdet,
       [](In self, Out sign, Out logarithm) { store(sign, logarithm, at::linalg_slogdet(self)); });
KERNEL(LinalgQr, [](In self, int64_t mode, Out q, Out r) {
  constexpr std::array kModes{"reduced", "complete", "r"};
  store(q, r, at::linalg_qr(widened(self), kModes.at(mode)));
});
KERNEL(Svd, [](In self, bool full, bool with_vectors, Out values, Out u, Out v) {
  const auto [left, found, right] = at::_linalg_svd(self, full, with_vectors);
  store(values, found);
  if (with_vectors) store(u, v, {left, right.mH()});
});
KERNEL(TriangularSolve, [](In self, In matrix, bool upper, bool transpose, bool unit, Out solution,
                           Out matrix_copy) {
  store(solution, at::linalg_solve_triangular(transpose ? matrix.mT() : matrix, self,
                                              upper != transpose, /*left=*/true, unit));
  matrix_copy.copy_(matrix);
});

KERNEL(Cdist, [](In first, In second, float order, int64_t /*mode*/, Out out) {
  constexpr int64_t kWithoutMatmul = 2;
  store(out, at::cdist(widened(first), widened(second), order, kWithoutMatmul));
});
KERNEL(CdistBackward, [](In grad, In first, In second, In distances, float order, Out out) {
  store(out, at::_cdist_backward(widened(grad).contiguous(), widened(first), widened(second), order,
                                 widened(distances).contiguous()));
});
KERNEL(Pdist, [](In self, float order, Out out) { store(out, at::pdist(widened(self), order)); });

}  // namespace emu
