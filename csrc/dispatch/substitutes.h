// Substitutes keep a call on the device when its operator has no kernel, or CANN refuses it. Each
// replaces the arguments on the stack with the results, or returns false and leaves them.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace npu {

// Runs a functional operator whose tensors have more than 8 dimensions, by reshaping them to fewer.
bool run_folded(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// Runs PyTorch's own decomposition of a functional operator. See decompositions.h.
bool run_decomposed(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// Tries those two. For an out= or in-place form, runs the functional form and copies the result.
bool run_substitute(const c10::OperatorHandle& op, torch::jit::Stack& stack);

}  // namespace npu
