// Tells the stream sanitizer which tensors a collective reads and writes on its own stream.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <string_view>

#include "csrc/stream/stream.h"

namespace npu::hooks {

// This hook runs Python. See Note [Hooks, locks and the GIL].
C10_EXPORT inline std::atomic<void (*)(std::string_view name, Stream stream, at::TensorList read,
                                       at::TensorList written)>
    collective_accesses = nullptr;

}  // namespace npu::hooks
