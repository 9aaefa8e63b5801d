// Autocast for torchvision's detection operators. As under CUDA, they compute in float32 and return
// the dtype of their first argument.
//
// The dispatcher accepts a kernel before its operator is defined, so torchvision may be imported
// before torch_npu, after it, or never.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include <span>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

void run_in_float32(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const size_t first = stack->size() - op.schema().arguments().size();
  const ScalarType dtype = (*stack)[first].toTensor().scalar_type();
  for (c10::IValue& argument : std::span(*stack).subspan(first)) {
    if (argument.isTensor())
      argument = at::autocast::cached_cast(at::kFloat, argument.toTensor(), kNpu);
  }
  op.callBoxed(stack);
  for (c10::IValue& result : std::span(*stack).subspan(first)) {
    if (result.toTensor().is_floating_point()) result = result.toTensor().to(dtype);
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(torchvision, AutocastPrivateUse1, library) {
  for (const char* name :
       {"deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_in_float32>());
  }
}

}  // namespace npu
