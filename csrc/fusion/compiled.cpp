#include "abi/aclnn/fusion.h"
#include "csrc/cann/loader.h"
#include "csrc/fusion/fusion.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/launch.h"

namespace npu {
namespace {

// The function knows the layout, so any view from the same first element to the same last will do.
std::vector<Tensor> of_few_dimensions(TensorList tensors) {
  std::vector<Tensor> all = tensors.vec();
  for (Tensor& tensor : all) {
    if (tensor.dim() <= aclnn::kMaxRank) continue;
    const auto span = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1);
    tensor = alias_of(tensor, {static_cast<int64_t>(span)}, {1}, tensor.scalar_type());
  }
  return all;
}

}  // namespace

bool offers_generated_kernels() {
  static const bool offered = cann::runs_generated_kernels() && !chip().saturates;
  return offered;
}

void launch_compiled(int64_t function, TensorList inputs, IntArrayRef numbers, TensorList results) {
  launch<Launch::kExactly>(aclnn::RunCompiled, function, of_few_dimensions(inputs), numbers,
                           of_few_dimensions(results));
}

}  // namespace npu
