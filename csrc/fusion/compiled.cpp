// Launches kernels that Inductor has compiled for the host.
#include "abi/aclnn/fusion.h"
#include "csrc/cann/environment.h"
#include "csrc/cann/loader.h"
#include "csrc/fusion/fusion.h"
#include "csrc/launch/alias.h"
#include "csrc/launch/launch.h"

namespace npu {
namespace {

// The compiled function already knows the layout, so a tensor with too many dimensions can be
// passed as a flat view of the same memory.
std::vector<Tensor> within_max_rank(TensorList tensors) {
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
  static const bool offered =
      environment::choice("TORCH_NPU_GENERATED_KERNELS", {"0", "1"}).value_or(1) == 1 &&
      cann::runs_generated_kernels() && !chip().saturates;
  return offered;
}

void launch_compiled(int64_t function, TensorList inputs, IntArrayRef numbers, TensorList results) {
  launch<Launch::kExactly>(aclnn::RunCompiled, function, within_max_rank(inputs), numbers,
                           within_max_rank(results));
}

}  // namespace npu
