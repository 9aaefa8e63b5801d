// batch_norm_reduce: the sum and the sum of squares of each channel.
#include <torch/library.h>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

std::tuple<Tensor, Tensor> channel_sums(In input, double /*eps*/) {
  const Tensor channels = input.transpose(0, 1).flatten(1).to(accumulation_type(input));
  return {channels.sum(1), channels.square().sum(1)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(npu, library) {
  library.def("batch_norm_reduce(Tensor input, float eps) -> (Tensor, Tensor)", channel_sums);
}

}  // namespace npu
