// The vendor's sort, max and min, which differ from ATen's only in their outputs.
#include <torch/library.h>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

std::tuple<Tensor, Tensor> with_int32_indices(const std::tuple<Tensor, Tensor>& found) {
  return {std::get<0>(found), std::get<1>(found).to(at::kInt)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def(
      "npu_sort_v2(Tensor self, int dim=-1, bool descending=False) -> Tensor",
      +[](In self, int64_t dim, bool descending) {
        return std::get<0>(self.sort(dim, descending));
      });
  library.def(
      "npu_max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      +[](In self, int64_t dim, bool keep) { return with_int32_indices(self.max(dim, keep)); });
  library.def(
      "npu_min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
      +[](In self, int64_t dim, bool keep) { return with_int32_indices(self.min(dim, keep)); });
}

}  // namespace npu
