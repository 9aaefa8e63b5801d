// Creates and converts device tensors without going through the dispatcher.
#pragma once

#include <ATen/Functions.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include "csrc/core/system.h"

namespace npu {

using at::IntArrayRef;
using at::Scalar;
using at::ScalarType;
using at::Tensor;
using at::TensorList;

// The roles of an operator's tensors.
using In = const Tensor&;
using Out = const Tensor&;
using MaybeIn = const std::optional<Tensor>&;

inline bool is_npu(In tensor) { return tensor.is_privateuseone(); }
inline bool is_host_scalar(In tensor) { return tensor.is_cpu() && tensor.dim() == 0; }
inline bool is_given(MaybeIn tensor) { return tensor && tensor->defined(); }

Tensor empty(IntArrayRef sizes, ScalarType dtype, DeviceIndex device,
             std::optional<at::MemoryFormat> format = std::nullopt);
Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, ScalarType dtype, DeviceIndex device);

// Allocates on the device of `model`, and by default with its dtype.
inline Tensor empty_on(In model, IntArrayRef sizes, std::optional<ScalarType> dtype = std::nullopt,
                       std::optional<at::MemoryFormat> format = std::nullopt) {
  return empty(sizes, dtype.value_or(model.scalar_type()), model.device().index(), format);
}

// Like empty_like: keeps the strides of `model` if it is dense.
Tensor empty_as(In model, std::optional<ScalarType> dtype = std::nullopt);

// Borrows the tensor if it already has the dtype.
c10::MaybeOwned<Tensor> as_dtype(In tensor, ScalarType dtype);

// Resizes an operator's out= tensor, and copies the output into it. The dtypes must match.
Tensor& copy_to_out(In result, Tensor& out);

Scalar value_of(In host_scalar);
// Returns a 0-d device tensor with the value. It does not synchronize, or read host memory later.
Tensor on_device(const Scalar& value, ScalarType dtype, DeviceIndex device);

// The dtype in which CUDA accumulates statistics of the tensor.
inline ScalarType accumulation_type(In tensor) { return at::toOpMathType(tensor.scalar_type()); }

[[noreturn]] void throw_mixed_devices(c10::Device first, c10::Device second,
                                      std::string_view where);

}  // namespace npu
