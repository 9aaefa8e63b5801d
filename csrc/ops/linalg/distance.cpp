// Distances between the rows of matrices.
#include <ATen/ExpandUtils.h>
#include "abi/aclnn/linalg.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

Tensor differences(In first, In second) { return first.unsqueeze(-2) - second.unsqueeze(-3); }

std::pair<Tensor, Tensor> with_same_batch(In first, In second) {
  auto sizes =
      at::infer_size_dimvector(ending_in(first.sizes(), {1, 1}), ending_in(second.sizes(), {1, 1}));
  return {first.expand(ending_in(sizes, {first.size(-2), first.size(-1)})),
          second.expand(ending_in(sizes, {second.size(-2), second.size(-1)}))};
}

Tensor distances(In x1, In x2, double order, std::optional<int64_t> /*mode*/) {
  TORCH_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
              "X1 and X2 must be matrices with the same number of columns. X1: ", x1.sizes(),
              " X2: ", x2.sizes());
  TORCH_CHECK(x1.is_floating_point() && x1.dtype() == x2.dtype(),
              "cdist only supports one floating-point dtype, X1 got: ", x1.scalar_type(),
              " X2 got: ", x2.scalar_type());
  TORCH_CHECK(order >= 0, "cdist only supports non-negative p values");
  constexpr int64_t kWithoutProducts = 2;
  const auto [first, second] = with_same_batch(x1, x2);
  Tensor out = empty_on(first, ending_in(first.sizes(), second.size(-2)));
  if (first.size(-1) == 0) return out.zero_();
  if (try_launch(aclnn::Cdist, first, second, static_cast<float>(order), kWithoutProducts, out))
    return out;
  return at::linalg_vector_norm(differences(first, second), order, {-1});
}

Tensor distances_backward(In grad, In x1, In x2, double order, In found) {
  const auto [first, second] = with_same_batch(x1, x2);
  Tensor out = empty_on(first, first.sizes());
  if (grad.numel() == 0 || order == 0) return out.zero_();
  if (try_launch(aclnn::CdistBackward, grad, first, second, found, static_cast<float>(order), out))
    return out;
  const Tensor apart = differences(first, second);
  const Tensor shares = apart.abs() / found.unsqueeze(-1);
  const Tensor slopes = apart.sign() * (std::isinf(order) ? shares == 1 : shares.pow(order - 1));
  const Tensor is_flat = (apart == 0) | (found.unsqueeze(-1) == 0);
  return (slopes.masked_fill_(is_flat, 0) * grad.unsqueeze(-1)).sum(-2);
}

// Where the pairs stand in a flattened square matrix.
Tensor pair_places(In self) {
  const Tensor pairs =
      at::triu_indices(self.size(0), self.size(0), 1, self.options().dtype(at::kLong));
  return pairs[0] * self.size(0) + pairs[1];
}

Tensor pair_distances(In self, double order) {
  Tensor out = empty_on(self, {self.size(0) * (self.size(0) - 1) / 2});
  if (self.size(1) == 0) return out.zero_();
  if (try_launch(aclnn::Pdist, self, static_cast<float>(order), out)) return out;
  return distances(self, self, order, std::nullopt).take(pair_places(self));
}

Tensor pair_distances_backward(In grad, In self, double order, In found) {
  if (grad.numel() == 0) return at::zeros_like(self);
  const Tensor places = pair_places(self);
  const auto symmetric = [&](In pairs) {
    const Tensor upper = self.new_zeros({self.size(0), self.size(0)}).put_(places, pairs);
    return upper + upper.t();
  };
  return distances_backward(symmetric(grad), self, self, order, symmetric(found));
}

}  // namespace

ATEN_KERNELS {
  define(library, "_cdist_forward", distances);
  define(library, "_cdist_backward", distances_backward);
  define(library, "_pdist_forward", pair_distances);
  define(library, "_pdist_backward", pair_distances_backward);
}

}  // namespace npu
