// Allocates the temporary tensors that kernels compute with.
//
// Note [Temporaries]
// On a stream's thread, malloc unmaps large blocks when they are freed, and the next kernel then
// page-faults on all of them again. So the large tensors from these functions come from an arena
// that stays mapped. Tensors that ATen allocates by itself use the process's CPU allocator.
//
// A tensor that is made inside parallel_for and outlives the loop must come from these functions
// too. Otherwise c10 logs a warning when the kernel frees it, because AllocationWatch never saw it.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ThreadLocalDebugInfo.h>

namespace emu {

// libopapi points this at its arena. The libraries of custom operators keep the default.
inline c10::Allocator* (*temporary_allocator)() = c10::GetCPUAllocator;

// Like at::empty.
inline at::Tensor temporary(at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::detail::empty_generic(sizes, temporary_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, std::nullopt);
}

// Like at::empty_like: the tensor is dense, with its dimensions in the same order as the model's.
inline at::Tensor temporary_like(const at::Tensor& model, at::ScalarType dtype) {
  const auto make = [&](at::IntArrayRef strides) -> at::Tensor {
    return at::detail::empty_strided_generic(model.sizes(), strides, temporary_allocator(),
                                             c10::DispatchKeySet(c10::DispatchKey::CPU), dtype);
  };
  return model.is_non_overlapping_and_dense()
             ? make(model.strides())
             : make(at::infer_dense_strides(model.sizes(), model.strides()));
}

// Like Tensor::to(dtype).
inline at::Tensor converted(const at::Tensor& tensor, at::ScalarType dtype) {
  return tensor.scalar_type() == dtype ? tensor : temporary_like(tensor, dtype).copy_(tensor);
}

// While this exists, a large tensor that ATen allocates on this thread fails the running task if
// the host has no memory for it. See Note [Host memory runs out].
class AllocationWatch {
 public:
  AllocationWatch();

 private:
  c10::DebugInfoGuard guard_;
};

}  // namespace emu
