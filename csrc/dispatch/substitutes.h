// Ways to keep a call on the device when its operator has no kernel, or CANN refuses it. Each
// replaces the arguments on the stack by the results, or gives false and leaves them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace npu {

// Runs a functional operator of more than 8 dimensions on fewer.
bool run_folded(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// Runs PyTorch's own decomposition of a functional operator. See decompositions.h.
bool run_decomposed(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// Those two, or for an out= or in-place form its functional form and a copy.
bool run_substitute(const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace npu
