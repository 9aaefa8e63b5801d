// Bindings for the profiler, the FLOP counter and the log.
#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch_npu/csrc/flopcount/FlopCountContext.h>

#include "csrc/core/errors.h"
#include "csrc/python/bindings.h"
#include "csrc/stream/activity.h"

namespace npu {
namespace {

// The thread-local state that makes a thread record. Torch's enableProfilerInChildThread would
// leave the main thread's callback installed, and later profiles would show each operator twice.
struct ProfilerState {
  void apply() const {
    at::set_record_function_tls_(callbacks);
    c10::ThreadLocalDebugInfo::_forceCurrentDebugInfo(information);
  }

  at::RecordFunctionTLS callbacks = at::get_record_function_tls_();
  std::shared_ptr<c10::ThreadLocalDebugInfo> information = c10::ThreadLocalDebugInfo::current();
};

}  // namespace

void bind_tools(py::module_& module) {
  py::class_<Activity>(module, "Range").def("end", [](Activity& range) {
    const py::gil_scoped_release unlocked;
    range.end();
  });
  module.def("begin_range", wrapped([](const std::string& name, const std::string& domain,
                                       std::optional<c10::Stream> stream) {
               auto range = std::make_unique<Activity>(
                   Activity::kRange, name, stream ? std::optional(Stream(*stream)) : std::nullopt);
               range->add("domain", domain);
               return range;
             }));
  py::class_<ProfilerState>(module, "ProfilerState")
      .def(py::init())
      .def("apply", &ProfilerState::apply);

  py::class_<FlopCountContext>(module, "FlopCount")
      .def("enable", &FlopCountContext::enable)
      .def("disable", &FlopCountContext::disable)
      .def("pause", &FlopCountContext::pause)
      .def("resume", &FlopCountContext::resume)
      .def("reset", &FlopCountContext::reset)
      .def("counts", [](const FlopCountContext& context) {
        return std::vector{context.recordedCount.load(), context.traversedCount.load()};
      });
  module.attr("flop_count") =
      py::cast(&FlopCountContext::GetInstance(), py::return_value_policy::reference);

  module.def("wants_warnings", wants_warnings);
  module.def("log", wrapped([](const std::string& topic, const std::string& text) {
               log::write(log::topic_named(topic), log::kInfo, text);
             }));
}

}  // namespace npu
