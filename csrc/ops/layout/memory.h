// Non-owning references to a tensor's memory.
#pragma once

#include <ATen/core/Tensor.h>

namespace npu {

// Returns the same view of the same memory, but does not keep that memory alive. It is meant for
// the outputs of a graph.
C10_EXPORT at::Tensor weak_reference(const at::Tensor& tensor);

}  // namespace npu
