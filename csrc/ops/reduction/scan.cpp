// Scans: cumsum, cumprod, cummax, cummin and logcumsumexp.
#include <ATen/MemoryOverlap.h>

#include "abi/aclnn/reduction.h"
#include "csrc/dispatch/structured.h"
#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

using MaybeType = std::optional<ScalarType>;

// The Hillis-Steele inclusive scan: each round doubles the distance over which elements are
// combined. `combine` gets the earlier part first.
template <class Combine>
Tensor scan(In self, int64_t dim, const Combine& combine) {
  Tensor result = self.clone();
  const int64_t size = self.dim() > 0 ? self.size(dim) : 1;
  for (int64_t distance = 1; distance < size; distance *= 2) {
    const Tensor later = result.narrow(dim, distance, size - distance);
    later.copy_(combine(result.narrow(dim, 0, size - distance), later));
  }
  return result;
}

void cumsum(In self, int64_t dim, MaybeType /*dtype*/, Out out) {
  at::assert_no_partial_overlap(out, self);
  launch(aclnn::Cumsum, as_dtype(self, out.scalar_type()), wrap(dim, self), out.scalar_type(), out);
}

void cumprod(In self, int64_t dim, MaybeType /*dtype*/, Out out) {
  at::assert_no_partial_overlap(out, self);
  const auto factors = as_dtype(self, out.scalar_type());
  if (try_launch(aclnn::Cumprod, factors, Scalar(wrap(dim, self)), out.scalar_type(), out)) return;
  // A partial product in the middle of the scan may overflow although no output does.
  out.copy_(scan(out.is_complex() ? factors->to(at::kComplexDouble) : *factors, dim,
                 [](In earlier, In later) { return earlier * later; }));
}

void cummax(In self, Tensor& values, Tensor& indices, int64_t dim) {
  launch(aclnn::Cummax, self, wrap(dim, self), values, indices);
}

// Before the 950, CANN keeps only 24 bits of an int32. It converts the values to the output's
// dtype.
void cummin(In self, Tensor& values, Tensor& indices, int64_t dim) {
  const bool widens = self.scalar_type() == at::kInt && !chip().is_950;
  launch(aclnn::Cummin, widens ? self.to(at::kLong) : self, wrap(dim, self), values, indices);
}

Tensor logcumsumexp(In self, int64_t dim) {
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point() || self.is_complex(),
                              "\"logcumsumexp\" not implemented for ", self.scalar_type());
  // Computed in double precision. Each round has a rounding error relative to the largest sum, and
  // the gradient exponentiates that error.
  return scan(self.to(self.is_complex() ? at::kComplexDouble : at::kDouble), wrap(dim, self),
              at::logaddexp)
      .to(self.scalar_type());
}

}  // namespace

ATEN_KERNELS {
  define_structured<at::meta::structured_cumsum>("cumsum", Body<cumsum>());
  define_structured<at::meta::structured_cumprod>("cumprod", Body<cumprod>());
  define("_cummax_helper", cummax);
  define("_cummin_helper", cummin);
  define("_logcumsumexp", logcumsumexp);
}

}  // namespace npu
