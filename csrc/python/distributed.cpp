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
  py::class_<Options, c10::intrusive_ptr<Options>, c10d::Backend::Options>(
      group, "Options", "The options of an HCCL process group. Pass them as pg_options.")
      .def(py::init([](bool is_high_priority_stream) {
             auto options = c10::make_intrusive<Options>();
             options->is_high_priority_stream = is_high_priority_stream;
             return options;
           }),
           py::arg("is_high_priority_stream") = false)
      .def_readwrite("hccl_config", &Options::hccl_config,
                     "A dict of HCCL's settings for the communicator, such as hccl_buffer_size. "
                     "Assign a whole dict: changing an item has no effect.")
      .def_readwrite("is_high_priority_stream", &Options::is_high_priority_stream,
                     "Whether the group's stream comes from the high-priority pool.")
      .def_readwrite("op_timeout", &Options::timeout,
                     "How long an operation may take before the group fails, as a timedelta.")
      .def_readwrite("group_id", &Options::group_name, "The name of the process group.")
      .def("__copy__", copy)
      .def("__deepcopy__", [=](const Options& options, const py::dict&) { return copy(options); });
}

}  // namespace

void bind_distributed(py::module_& parent) {
  py::module_::import("torch.distributed");  // registers the base classes
  py::module_ module = parent.def_submodule("_distributed_c10d");
  py::class_<Group, c10::intrusive_ptr<Group>, c10d::Backend> group(
      module, "ProcessGroupHCCL",
      "The torch.distributed backend that runs collectives on NPUs through HCCL. "
      "init_process_group('hccl') creates it.");
  bind_options(group);
  group
      .def(py::init([](c10::intrusive_ptr<c10d::Store> store, int rank, int size,
                       const Options* options) {
             return c10::make_intrusive<Group>(std::move(store), rank, size,
                                               options != nullptr ? *options : Options());
           }),
           py::arg("store"), py::arg("rank"), py::arg("size"), py::arg("options") = nullptr)
      .def_property_readonly("options", &Group::getBackendOptions, "The group's options.")
      .def("get_hccl_comm", wrapped([](Group& self, int /*rank*/) {
             return reinterpret_cast<uintptr_t>(self.handle(/*connects=*/true));
           }),
           "Return the group's HcclComm handle as an integer, and create the communicator if "
           "needed. The rank argument is ignored.")
      .def("get_hccl_comm_name", wrapped([](Group& self, int /*rank*/, bool connects) {
             return self.communicator_name(connects);
           }),
           py::arg("rankid"), py::arg("init_comm") = true,
           "Return the communicator's name, which fused collective operators take as `hcom`. If "
           "there is no communicator yet, create it, or return '' if `init_comm` is False. "
           "`rankid` is ignored.")
      .def("_window_register_and_exchange",
           wrapped([](Group& self, int64_t bytes, const std::vector<uint32_t>& peers) {
             self.open_window(bytes, peers);
           }))
      .def("_get_window_mem", wrapped([](Group& self) { return self.window(); }))
      .def("get_error", &Group::getError,
           "Return the group's ErrorType, which is SUCCESS until the group fails or is closed.")
      .def("_set_default_timeout", &Group::setTimeout)
      .def("_reset", wrapped([](Group& self) { self.reset(); }))
      .def(
          "perform_nocolor_split", [](const Group&, const py::object&) {},
          "Do nothing. Torch calls this on the ranks that stay out of a new group, but HCCL needs "
          "only the members.");
  module.def("_dump_hccl_trace", [] { return py::bytes(hccl::dump_trace()); });
  parent.def("stop_device", wrapped([](int64_t index) { hccl::stop_device(checked(index)); }));
  parent.def("restart_device",
             wrapped([](int64_t index) { hccl::restart_device(checked(index)); }));
}

}  // namespace npu
