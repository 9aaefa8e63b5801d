// What the binding files share.
#pragma once

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "csrc/core/system.h"

namespace npu {

namespace py = pybind11;

// Python's integers are wider than DeviceIndex, so they are checked before they are narrowed.
inline DeviceIndex checked(int64_t index) {
  check_device_index(index);
  return static_cast<DeviceIndex>(index);
}

// Converts a lambda without captures to a function pointer. All bindings with one signature then
// share their template instantiations, which are most of the time that the bindings take to
// compile.
template <class Function>
auto decayed(Function function) {
  if constexpr (requires { +function; }) {
    return +function;
  } else {
    return function;
  }
}

// Translates C++ warnings and errors into Python's, and releases the GIL during the call.
template <class Function>
auto wrapped(Function function) {
  return torch::wrap_pybind_function_no_gil(decayed(std::move(function)));
}

// Like wrapped(), for a function that needs the GIL or is too short to be worth releasing it.
template <class Function>
auto wrapped_with_gil(Function function) {
  return torch::wrap_pybind_function(decayed(std::move(function)));
}

void bind_distributed(py::module_& parent);
void bind_generated_kernels(py::module_& module);
void bind_memory(py::module_& module);
void bind_observer(py::module_& module);
void bind_streams(py::module_& module);
void bind_tools(py::module_& module);

}  // namespace npu
