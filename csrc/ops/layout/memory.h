#pragma once

#include <ATen/core/Tensor.h>

namespace npu {

// The same view of the same bytes, which it does not keep alive: for a graph's results.
C10_EXPORT at::Tensor weak_reference(const at::Tensor& tensor);

}  // namespace npu
