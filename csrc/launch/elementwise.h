// Launches an entry whose output at each position depends only on its operands at that position.
//
// Note [Permuted outputs]
// PyTorch gives an elementwise output the memory layout of its operands, such as channels-last.
// CANN computes only on contiguous tensors, so it would copy each such operand into the workspace,
// compute there and copy the result back. Instead, the dimensions of all tensors are reordered
// alike, so that the output is contiguous, and with it every operand of the same layout.
#pragma once

#include "csrc/launch/launch.h"

namespace npu {
namespace detail {

void launch_elementwise(aclnn::Declaration& entry, Planner planner, const Argument* arguments,
                        Launch how);

}  // namespace detail

// Like launch(). The entry has one output, and its other tensors must broadcast to that.
template <Launch kHow = Launch::kOrdinary, class... Parameters>
void launch_elementwise(aclnn::Entry<void(Parameters...)>& entry,
                        std::type_identity_t<Passed<Parameters>>... arguments) {
  const Argument erased[] = {arguments...};
  detail::launch_elementwise(entry, detail::plan<Parameters...>, erased, kHow);
}

}  // namespace npu
