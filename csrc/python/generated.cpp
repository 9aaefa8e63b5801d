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

}  // namespace

void bind_generated_kernels(py::module_& module) {
  module.def("offers_generated_kernels", wrapped([] { return offers_generated_kernels(); }));
  module.def("launch_compiled", wrapped_with_gil(&launch_with_roles));
  module.def("ask_for_lazy_fusion", wrapped([](bool wanted) {
               flush_deferred_work();
               return ask_for_lazy_fusion(wanted);
             }));
}

}  // namespace npu
