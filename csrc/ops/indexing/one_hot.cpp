// npu_one_hot, a composite of ATen operators.
#include <torch/library.h>

#include "csrc/launch/dimensions.h"

namespace npu {
namespace {

// The vendor's schema calls the axis `num_classes`.
Tensor encode_one_hot(In self, int64_t axis, int64_t depth, const Scalar& on, const Scalar& off) {
  const Tensor hot = self.unsqueeze(-1) == arange_on(depth, self);
  return at::full_like(hot, off, at::kFloat).masked_fill_(hot, on).movedim(-1, axis).contiguous();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(
      "npu_one_hot(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1, Scalar "
      "off_value=0) -> Tensor",
      encode_one_hot);
}

}  // namespace npu
