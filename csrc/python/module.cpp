// torch_npu._C: what the Python API needs and torch.accelerator does not offer.
#include <torch/csrc/Device.h>
#include <torch/csrc/utils/device_lazy_init.h>
#include <unistd.h>

#include "csrc/backend/autograd_threads.h"
#include "csrc/backend/generator.h"
#include "csrc/backend/overflow.h"
#include "csrc/cann/installation.h"
#include "csrc/core/affinity.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/dispatch/custom/input_overloads.h"
#include "csrc/dispatch/decompositions.h"
#include "csrc/launch/fallback_counts.h"
#include "csrc/launch/settings.h"
#include "csrc/python/bindings.h"
#include "csrc/stream/core_limits.h"

namespace npu {
namespace {

// See Note [Waiting]. Some of torch's methods wait while they hold the GIL.
constexpr Interpreter kPython{
    .release_gil = []() -> void* {
      const bool holds_lock = Py_IsInitialized() != 0 && _PyThreadState_UncheckedGet() != nullptr &&
                              _PyThreadState_UncheckedGet() == PyGILState_GetThisThreadState();
      return holds_lock ? PyEval_SaveThread() : nullptr;
    },
    .restore_gil =
        [](void* released) { PyEval_RestoreThread(static_cast<PyThreadState*>(released)); },
    .throw_if_interrupted =
        [] {
          if (Py_IsInitialized() == 0 || gettid() != getpid()) return;
          const py::gil_scoped_acquire lock;
          if (PyErr_CheckSignals() != 0) throw py::error_already_set();
        }};

void bind_system(py::module_& module) {
  module.def("add_search_roots", cann::add_search_roots);
  module.def("emulator_home", [] { return cann::emulator_home().string(); });
  module.def("is_emulated", wrapped([] { return cann::is_emulated(); }));
  module.def("cann_version", wrapped([] { return cann::version(); }));
  module.def("driver_version", wrapped([] { return cann::driver_version(); }));
  module.def("cann_home", wrapped([] { return cann::home(); }));
  module.def("device_count", wrapped([] { return int{device_count_or_zero()}; }));
  module.def("check_device_index", wrapped([](int64_t index) { check_device_index(index); }));
  module.def("chip_name", wrapped([] { return chip().name; }));
  module.def("has_bfloat16", wrapped([] { return chip().has_bfloat16; }));
  module.def("device_properties", wrapped([](int64_t index) {
               const auto [memory, cube_cores, vector_cores, l2_bytes, uuid] =
                   device_properties(checked(index));
               return std::tuple(memory, cube_cores, vector_cores, l2_bytes,
                                 std::vector<uint8_t>(uuid.begin(), uuid.end()));
             }));
  module.def("task_queue_level", wrapped([] { return launch_settings().queue_level; }));

  module.def("initialize", wrapped([] {
               initialize();
               cann::load_operators();
               torch::utils::register_fork_handler_for_device_init(kNpu);
             }));
  module.def("is_initialized", is_initialized);
  module.def("is_in_bad_fork", is_in_bad_fork,
             "Return whether this process was forked after the NPU was initialized.");
  module.def("finish_all_work", wrapped([] { finish_all_work(); }));
  module.def("drain_autograd_threads", wrapped([] { drain_autograd_threads(); }));
  hooks::interpreter = &kPython;
  Py_AtExit(finalize);
}

void bind_devices(py::module_& module) {
  module.def("current_device", [] { return int{current_device()}; });
  module.def("exchange_device", wrapped_with_gil([](int64_t index) {
               const DeviceIndex previous = current_device();
               set_current_device(checked(index));
               return int{previous};
             }));
  module.def("bind_context", wrapped([] {
               Device::get(-1).bind();
               bind_process_to_cores(current_device());
             }));
  module.def("synchronize",
             wrapped([](int64_t index) { Device::get(checked(index)).synchronize(); }));
  module.def("can_access_peer", wrapped([](int64_t index, int64_t peer) {
               int32_t possible = 0;
               if (checked(index) != checked(peer)) {
                 call(cann::aclrtDeviceCanAccessPeer, &possible, checked(index), checked(peer));
               }
               return possible != 0;
             }));
  module.def("default_generator",
             wrapped_with_gil([](int64_t index) { return default_generator(checked(index)); }));
  module.def("seed_all", seed_all_generators);

  module.def("utilization", wrapped([](int64_t index) {
               Device::get(checked(index)).bind();
               aclrtUtilizationInfo rates{};
               call(needed(cann::aclrtGetDeviceUtilizationRate), checked(index), &rates);
               return std::max(rates.cubeUtilization, rates.vectorUtilization);
             }));
  module.def("set_operator_timeout", wrapped([](uint64_t milliseconds) {
               Device::get(-1).bind();
               uint64_t granted = 0;
               if (const auto& precise = cann::aclrtSetOpExecuteTimeOutV2)
                 return call(precise, milliseconds * 1000, &granted);
               call(needed(cann::aclrtSetOpExecuteTimeOut), (milliseconds + 999) / 1000);
             }));
  module.def("device_core_limits",
             wrapped([](int64_t index) { return core_limits(Device::get(checked(index))); }));
  module.def("set_device_core_limits", wrapped([](int64_t index, CoreCounts counts) {
               set_core_limits(Device::get(checked(index)), counts);
             }));
  module.def("bind_thread_to_cores",
             wrapped([](const Cores& cores) { bind_thread_to_cores(cores); }));
  module.def("bind_thread_to_main_cores", wrapped([] { bind_thread_to_main_cores(); }));
}

void bind_operator_settings(py::module_& module) {
  module.def("fallback_counts", fallback_counts);
  py::class_<CubeSetting>(module, "CubeSetting")
      .def_property(
          "allow_hf32", [](const CubeSetting& setting) { return setting.allow_hf32.load(); },
          [](CubeSetting& setting, bool allowed) { setting.allow_hf32 = allowed; })
      .def_property(
          "math_type", [](const CubeSetting& setting) { return setting.chosen_math_type.load(); },
          [](CubeSetting& setting, int8_t chosen) { setting.chosen_math_type = chosen; });
  module.def("set_decomposition_source", set_decomposition_source);
  module.def("deterministic_level", [] { return deterministic_level.load(); });
  module.def("set_deterministic_level", [](int level) { deterministic_level = level; });
  module.def("uses_compatible_impl", [] { return uses_compatible_impl.load(); });
  module.def("use_compatible_impl", [](bool wanted) { uses_compatible_impl = wanted; });
  module.def("allows_private_formats", wrapped([] { return allows_private_formats(); }));
  module.def("allow_private_formats", allow_private_formats);
  module.def("saturates", wrapped([] { return chip().saturates; }));
  module.def("has_overflowed", wrapped([] { return has_overflowed(Stream::current()); }));
  module.def("clear_overflow", wrapped([] { clear_overflow(Stream::current()); }));
  module.attr("matmul") = py::cast(&matmul_setting, py::return_value_policy::reference);
  module.attr("conv") = py::cast(&convolution_setting, py::return_value_policy::reference);
}

// Makes a built-in type pass its constructor's arguments through rewrite(args, kwargs). Replacing
// the type would break isinstance, pickling and every module that already imported it.
void rewrite_constructor(const py::type& type, const py::function& rewrite) {
  static auto& originals = *new std::map<PyTypeObject*, std::pair<newfunc, py::function>>;
  auto* target = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (!originals.try_emplace(target, target->tp_new, rewrite).second) return;
  target->tp_new = [](PyTypeObject* made, PyObject* args, PyObject* kwargs) -> PyObject* {
    HANDLE_TH_ERRORS
    PyTypeObject* base = made;
    while (!originals.contains(base)) base = base->tp_base;
    const auto& [original, function] = originals.at(base);
    const py::tuple rewritten =
        function(py::handle(args), kwargs != nullptr ? py::handle(kwargs) : py::dict());
    return original(made, rewritten[0].ptr(), rewritten[1].ptr());
    END_HANDLE_TH_ERRORS
  };
}

py::object& argument_rewriter = *new py::object;

// Python stores every C function under one pointer type. The intermediate cast avoids a warning.
template <class To, class From>
To function_cast(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

bool may_name_cuda(py::handle value) {
  if (THPDevice_Check(value.ptr()))
    return reinterpret_cast<THPDevice*>(value.ptr())->device.is_cuda();
  return PyUnicode_Check(value.ptr()) && value.contains("cuda");
}

PyObject* call_rewritten(PyCFunction function, PyObject* self, PyObject* args, PyObject* kwargs) {
  HANDLE_TH_ERRORS
  const auto original = function_cast<PyCFunctionWithKeywords>(function);
  bool is_needed = false;
  for (const py::handle value : py::handle(args)) is_needed |= may_name_cuda(value);
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, nullptr, &value) != 0;)
    is_needed |= may_name_cuda(value);
  if (!is_needed) return original(self, args, kwargs);
  const py::tuple rewritten =
      argument_rewriter(py::handle(args), kwargs != nullptr ? py::handle(kwargs) : py::dict());
  return original(self, rewritten[0].ptr(), rewritten[1].ptr());
  END_HANDLE_TH_ERRORS
}

PyObject* vectorcall_rewritten(PyObject* function, PyObject* const* values, size_t flags,
                               PyObject* names) {
  HANDLE_TH_ERRORS
  const py::tuple args(PyVectorcall_NARGS(flags));
  for (size_t index = 0; index < args.size(); ++index) args[index] = py::handle(*values++);
  const py::dict kwargs;
  if (names != nullptr) {
    for (const py::handle name : py::handle(names)) kwargs[name] = py::handle(*values++);
  }
  return call_rewritten(PyCFunction_GetFunction(function), PyCFunction_GetSelf(function),
                        args.ptr(), names != nullptr ? kwargs.ptr() : nullptr);
  END_HANDLE_TH_ERRORS
}

// Like rewrite_constructor, for a built-in function or method that is called with an argument that
// may name CUDA. Torch and tensor subclasses recognize these functions by identity, which a wrapper
// would change. All share one `rewrite`. Returns false for any other callable.
bool rewrite_arguments(py::handle function, const py::function& rewrite) {
  constexpr int kConvention = METH_VARARGS | METH_KEYWORDS;
  argument_rewriter = rewrite;
  if (PyCFunction_CheckExact(function.ptr())) {
    // Its C function has to stay, since its hash is computed from that.
    auto* built_in = reinterpret_cast<PyCFunctionObject*>(function.ptr());
    if ((built_in->m_ml->ml_flags & ~METH_STATIC) != kConvention) return false;
    built_in->vectorcall = vectorcall_rewritten;
    return true;
  }
  if (!Py_IS_TYPE(function.ptr(), &PyMethodDescr_Type)) return false;
  PyMethodDef& method = *reinterpret_cast<PyMethodDescrObject*>(function.ptr())->d_method;
  if (method.ml_flags != kConvention) return false;
  // Bound methods call the C function directly. It has no closure, so each gets its own.
  static auto& originals = *new std::vector<PyCFunction>;
  static constexpr auto kReplacements = []<size_t... index>(std::index_sequence<index...>) {
    return std::array<PyCFunctionWithKeywords, sizeof...(index)>{
        [](PyObject* self, PyObject* args, PyObject* kwargs) {
          return call_rewritten(originals[index], self, args, kwargs);
        }...};
  }(std::make_index_sequence<32>());
  const auto replacement = function_cast<PyCFunction>(kReplacements.at(originals.size()));
  originals.push_back(std::exchange(method.ml_meth, replacement));
  return true;
}

}  // namespace
}  // namespace npu

PYBIND11_MODULE(_C, module) {
  npu::accept_input_for_self();
  npu::bind_system(module);
  npu::bind_devices(module);
  npu::bind_streams(module);
  npu::bind_memory(module);
  npu::bind_operator_settings(module);
  npu::bind_distributed(module);
  npu::bind_generated_kernels(module);
  npu::bind_observer(module);
  npu::bind_tools(module);
  module.def("rewrite_constructor", npu::rewrite_constructor);
  module.def("rewrite_arguments", npu::rewrite_arguments);
}
