// npu_renorm_backward, a composite of ATen operators.
#include <torch/library.h>

#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

Tensor renorm_gradient(In grad, In self, const Scalar& order, int64_t dim, const Scalar& max_norm) {
  at::DimVector others = reduced_dims(self, std::nullopt);
  others.erase(others.begin() + wrap(dim, self));
  const Tensor x = self.to(accumulation_type(self));
  const Tensor norms = at::linalg_vector_norm(x, order, others, /*keepdim=*/true);
  const Tensor ratios = x.abs() / norms;
  const bool is_infinity_norm = std::isinf(order.toDouble());
  const Tensor weights = is_infinity_norm ? (ratios == 1) / (ratios == 1).sum(others, true)
                                          : ratios.pow(order.toDouble() - 1);
  const Tensor slopes = (x.sign() * weights).masked_fill(x == 0, 0);
  const Tensor inverse = (norms + 1e-7).reciprocal();
  const Tensor scaled =
      (grad - slopes * inverse * (grad * x).sum(others, true)) * inverse * max_norm;
  return at::where(norms > max_norm, scaled, grad).to(grad.scalar_type());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(
      "npu_renorm_backward(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor",
      renorm_gradient);
}

}  // namespace npu
