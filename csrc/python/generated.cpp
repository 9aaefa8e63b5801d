// Bindings for compiled kernels and lazy fusion.
#include "csrc/fusion/fusion.h"

#include <torch/csrc/autograd/python_variable.h>

#include "csrc/core/hooks.h"
#include "csrc/python/bindings.h"

namespace npu {
namespace {

// `roles` has a letter for each argument: read, written, integer or double.
void launch_with_roles(int64_t function, std::string_view roles, const py::args& arguments) {
  TORCH_CHECK(arguments.size() == roles.size(), "The kernel takes ", roles.size(), " arguments");
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> results;
  std::vector<int64_t> numbers;
  for (size_t i = 0; i < roles.size(); ++i) {
    if (roles[i] == 'i') {
      numbers.push_back(arguments[i].cast<int64_t>());
    } else if (roles[i] == 'd') {
      numbers.push_back(std::bit_cast<int64_t>(arguments[i].cast<double>()));
    } else {
      (roles[i] == 'r' ? inputs : results).push_back(arguments[i].cast<at::Tensor>());
    }
  }
  const py::gil_scoped_release no_gil;
  launch_compiled(function, inputs, numbers, results);
}

TritonArgument triton_argument(char role, PyObject* value) {
  const bool is_pointer = role == 'r' || role == 'w';
  TORCH_CHECK_VALUE(is_pointer || role == 'i' || role == 'd', "Unknown role ", role);
  if (is_pointer && value == Py_None) return {role};
  if (is_pointer && THPVariable_Check(value)) return {role, 0, THPVariable_Unpack(value)};
  const auto word = role == 'd' ? std::bit_cast<int64_t>(PyFloat_AsDouble(value))
                                : static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(value));
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return {role, word};
}

void launch_triton_with_roles(int64_t kernel, std::string_view name, std::string_view roles,
                              int64_t x, int64_t y, int64_t z, const py::args& values) {
  TORCH_CHECK_TYPE(values.size() == roles.size(), "The Triton kernel ", name, " takes ",
                   roles.size(), " arguments, but got ", values.size());
  c10::SmallVector<TritonArgument, 32> arguments;
  for (const py::handle value : values)
    arguments.push_back(triton_argument(roles[arguments.size()], value.ptr()));
  const py::gil_scoped_release no_gil;
  launch_triton(kernel, name, {x, y, z}, arguments);
}

}  // namespace

void bind_generated_kernels(py::module_& module) {
  module.def("offers_generated_kernels", wrapped([] { return offers_generated_kernels(); }));
  module.def("launch_compiled", wrapped_with_gil(&launch_with_roles));
  module.def("launch_triton", wrapped_with_gil(&launch_triton_with_roles));
  module.def("ask_for_lazy_fusion", wrapped([](bool wanted) {
               flush_deferred_work();
               return ask_for_lazy_fusion(wanted);
             }));
}

}  // namespace npu
