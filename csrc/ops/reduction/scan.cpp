// Running sums, products and extremes.
#include <ATen/MemoryOverlap.h>

#include "abi/aclnn/reduction.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using MaybeType = std::optional<ScalarType>;

// Each round doubles how far back an element has looked. `combine` gets the earlier part first.
template <class Combine>
Tensor scan(In self, int64_t dim, const Combine& combine) {
  Tensor result = self.clone();
  const int64_t size = self.dim() > 0 ? self.size(dim) : 1;
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Tensor later = result.narrow(dim, reach, size - reach);
    later.copy_(combine(result.narrow(dim, 0, size - reach), later));
  }
  return result;
}

void running_sum(In self, int64_t dim, MaybeType /*dtype*/, Out out) {
  at::assert_no_partial_overlap(out, self);
  launch(aclnn::Cumsum, as_dtype(self, out.scalar_type()), wrap(dim, self), out.scalar_type(), out);
}

void running_product(In self, int64_t dim, MaybeType /*dtype*/, Out out) {
  at::assert_no_partial_overlap(out, self);
  const auto factors = as_dtype(self, out.scalar_type());
  if (try_launch(aclnn::Cumprod, factors, Scalar(wrap(dim, self)), out.scalar_type(), out)) return;
  // The product of a stretch in the middle may overflow although no result does.
  out.copy_(scan(out.is_complex() ? factors->to(at::kComplexDouble) : *factors, dim,
                 [](In earlier, In later) { return earlier * later; }));
}

template <auto& kEntry>
void running_extreme(In self, Tensor& values, Tensor& indices, int64_t dim) {
  launch(kEntry, self, wrap(dim, self), values, indices);
}

Tensor running_log_sum(In self, int64_t dim) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point() || self.is_complex(),
                              "\"logcumsumexp\" not implemented for ", self.scalar_type());
  // Each round rounds at the size of the largest sum, and the gradient exponentiates that error.
  return scan(self.to(self.is_complex() ? at::kComplexDouble : at::kDouble), wrap(dim, self),
              at::logaddexp)
      .to(self.scalar_type());
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_cumsum>(library, "cumsum", Body<running_sum>());
  define_structured<at::meta::structured_cumprod>(library, "cumprod", Body<running_product>());
  define(library, "_cummax_helper", running_extreme<aclnn::Cummax>);
  define(library, "_cummin_helper", running_extreme<aclnn::Cummin>);
  define(library, "_logcumsumexp", running_log_sum);
}

}  // namespace npu
