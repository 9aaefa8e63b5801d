// cdist and pdist: distances between the rows of matrices.
#include <ATen/ExpandUtils.h>
#include "abi/aclnn/linalg.h"
#include "csrc/dispatch/registration.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

Tensor differences(In first, In second) { return first.unsqueeze(-2) - second.unsqueeze(-3); }

std::pair<Tensor, Tensor> broadcast_batches(In first, In second) {
  auto sizes =
      at::infer_size_dimvector(ending_in(first.sizes(), {1, 1}), ending_in(second.sizes(), {1, 1}));
  return {first.expand(ending_in(sizes, {first.size(-2), first.size(-1)})),
          second.expand(ending_in(sizes, {second.size(-2), second.size(-1)}))};
}

// Both CANN and our formulas expand the operands to one row for each pair of points. To bound that
// memory, this calls visit(rows) for parts of `first`, where rows(tensor) selects the same part.
template <class Visit>
void in_row_chunks(In first, In second, const Visit& visit) {
  const int64_t step = items_per_chunk(second.numel());
  for (int64_t start = 0; start < first.size(-2); start += step)
    visit([&](In tensor) { return tensor.slice(-2, start, start + step); });
}

void store_distances(In first, In second, double order, Out out) {
  constexpr int64_t kWithoutMatmul = 2;
  if (!try_launch(aclnn::Cdist, first, second, static_cast<float>(order), kWithoutMatmul, out))
    out.copy_(at::linalg_vector_norm(differences(first, second), order, {-1}));
}

void store_distance_gradients(In grad, In first, In second, double order, In result, Out out) {
  // Before the 950, the vendor avoids CANN's kernel for these orders because it is inaccurate.
  const bool is_accurate = chip().is_950 || (order > 2 && std::isfinite(order));
  if (is_accurate &&
      try_launch(aclnn::CdistBackward, grad, first, second, result, static_cast<float>(order), out))
    return;
  const ScalarType dtype = accumulation_type(first);
  const Tensor deltas = differences(first.to(dtype), second.to(dtype));
  const Tensor distances = result.unsqueeze(-1);
  const Tensor slopes =
      deltas.sign() * (std::isinf(order) ? deltas.abs().to(result.scalar_type()) == distances
                                         : (deltas.abs() / distances).pow(order - 1));
  const Tensor is_flat = (deltas == 0) | (distances == 0);
  out.copy_((slopes.masked_fill_(is_flat, 0) * grad.unsqueeze(-1)).sum(-2));
}

Tensor cdist_forward(In x1, In x2, double order, std::optional<int64_t> /*mode*/) {
  TORCH_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
              "X1 and X2 must be matrices with the same number of columns. X1: ", x1.sizes(),
              " X2: ", x2.sizes());
  TORCH_CHECK(x1.is_floating_point() && x1.dtype() == x2.dtype(),
              "cdist only supports one floating-point dtype, X1 got: ", x1.scalar_type(),
              " X2 got: ", x2.scalar_type());
  TORCH_CHECK(order >= 0, "cdist only supports non-negative p values");
  const auto [first, second] = broadcast_batches(x1, x2);
  Tensor out = empty_on(first, ending_in(first.sizes(), second.size(-2)));
  if (first.size(-1) == 0) return out.zero_();
  in_row_chunks(first, second,
                [&](const auto& rows) { store_distances(rows(first), second, order, rows(out)); });
  return out;
}

Tensor cdist_backward(In grad, In x1, In x2, double order, In result) {
  const auto [first, second] = broadcast_batches(x1, x2);
  Tensor out = empty_on(first, first.sizes());
  if (grad.numel() == 0 || order == 0) return out.zero_();
  in_row_chunks(first, second, [&](const auto& rows) {
    store_distance_gradients(rows(grad), rows(first), second, order, rows(result), rows(out));
  });
  return out;
}

// Returns the flat index of each pair (i, j) with i < j in the square matrix of distances.
Tensor upper_triangle_indices(In self) {
  const Tensor pairs =
      at::triu_indices(self.size(0), self.size(0), 1, self.options().dtype(at::kLong));
  return pairs[0] * self.size(0) + pairs[1];
}

Tensor pdist_forward(In self, double order) {
  Tensor out = empty_on(self, {self.size(0) * (self.size(0) - 1) / 2});
  if (self.size(1) == 0) return out.zero_();
  if (try_launch(aclnn::Pdist, self, static_cast<float>(order), out)) return out;
  return cdist_forward(self, self, order, std::nullopt).take(upper_triangle_indices(self));
}

Tensor pdist_backward(In grad, In self, double order, In result) {
  if (grad.numel() == 0) return at::zeros_like(self);
  const Tensor flat_indices = upper_triangle_indices(self);
  const auto symmetric = [&](In pairs) {
    const Tensor upper = self.new_zeros({self.size(0), self.size(0)}).put_(flat_indices, pairs);
    return upper + upper.t();
  };
  return cdist_backward(symmetric(grad), self, self, order, symmetric(result));
}

}  // namespace

ATEN_KERNELS {
  define("_cdist_forward", cdist_forward);
  define("_cdist_backward", cdist_backward);
  define("_pdist_forward", pdist_forward);
  define("_pdist_backward", pdist_backward);
}

}  // namespace npu
