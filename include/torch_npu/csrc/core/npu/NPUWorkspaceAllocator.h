// Scratch memory for a kernel that an extension launches by itself.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

namespace at_npu::native {

// Returns uninitialized bytes for work on `stream`, which belongs to the current device. The tensor
// may be dropped as soon as that work is launched. Outside a capture this waits for the stream, so
// that the caller may fill the bytes with a blocking copy, as triton-ascend does with its locks.
TORCH_NPU_API at::Tensor allocate_workspace(uint64_t workspace_size, aclrtStream stream);

}  // namespace at_npu::native
