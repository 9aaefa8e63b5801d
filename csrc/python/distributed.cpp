// Bindings for ProcessGroupHCCL, the flight recorder, and stopping and restarting a device.
#include <pybind11/chrono.h>

#include "csrc/distributed/flight_recorder.h"
#include "csrc/distributed/process_group.h"
#include "csrc/python/bindings.h"

namespace npu {
namespace {

using Group = hccl::ProcessGroupHCCL;
using Options = Group::Options;

void bind_options(const py::handle& group) {
  const auto copy = [](const Options& options) { return c10::make_intrusive<Options>(options); };
  py::class_<Options, c10::intrusive_ptr<Options>, c10d::Backend::Options>(group, "Options")
      .def(py::init([](bool is_high_priority_stream) {
             auto options = c10::make_intrusive<Options>();
             options->is_high_priority_stream = is_high_priority_stream;
             return options;
           }),
           py::arg("is_high_priority_stream") = false)
      .def_readwrite("hccl_config", &Options::hccl_config)
      .def_readwrite("is_high_priority_stream", &Options::is_high_priority_stream)
      .def_readwrite("op_timeout", &Options::timeout)
      .def_readwrite("group_id", &Options::group_name)
      .def("__copy__", copy)
      .def("__deepcopy__", [=](const Options& options, const py::dict&) { return copy(options); });
}

}  // namespace

void bind_distributed(py::module_& parent) {
  py::module_::import("torch.distributed");  // registers the base classes
  py::module_ module = parent.def_submodule("_distributed_c10d");
  py::class_<Group, c10::intrusive_ptr<Group>, c10d::Backend> group(module, "ProcessGroupHCCL");
  bind_options(group);
  group
      .def(py::init([](c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                       const Options* options) {
             return c10::make_intrusive<Group>(std::move(store), rank, size,
                                               options != nullptr ? *options : Options());
           }),
           py::arg("store"), py::arg("rank"), py::arg("size"), py::arg("options") = nullptr)
      .def_property_readonly("options", &Group::getBackendOptions)
      .def("get_hccl_comm", wrapped([](Group& self, int /*rank*/) {
             return reinterpret_cast<uintptr_t>(self.handle(/*connects=*/true));
           }))
      .def("get_hccl_comm_name", wrapped([](Group& self, int /*rank*/, bool connects) {
             return self.communicator_name(connects);
           }),
           py::arg("rankid"), py::arg("init_comm") = true)
      .def("_window_register_and_exchange",
           wrapped([](Group& self, int64_t bytes, const std::vector<uint32_t>& peers) {
             self.open_window(bytes, peers);
           }))
      .def("_get_window_mem", wrapped([](Group& self) { return self.window(); }))
      .def("get_error", &Group::getError)
      .def("_set_default_timeout", &Group::setTimeout)
      .def("_reset", wrapped([](Group& self) { self.reset(); }))
      // Torch calls this on the ranks that stay out of a new group. HCCL needs only the members.
      .def("perform_nocolor_split", [](const Group&, const py::object&) {});
  module.def("_dump_hccl_trace", [] { return py::bytes(hccl::dump_trace()); });
  parent.def("stop_device", wrapped([](int64_t index) { hccl::stop_device(checked(index)); }));
  parent.def("restart_device",
             wrapped([](int64_t index) { hccl::restart_device(checked(index)); }));
}

}  // namespace npu
