// Reports operators to Python through RecordFunction. A dispatch mode would change how they run.
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include <bit>
#include <utility>

#include "csrc/core/hooks.h"
#include "csrc/launch/flops.h"
#include "csrc/memory/device_cache.h"
#include "csrc/python/bindings.h"
#include "csrc/stream/fault_files.h"
#include "csrc/stream/fault_sites.h"

namespace npu {
namespace {

py::object& observer = *new py::object;
py::object& site_finder = *new py::object;

// Runs the action with the GIL. It may be called while a Python exception is pending.
void in_python(c10::function_ref<void()> action) {
  if (Py_IsInitialized() == 0) return;
  py::gil_scoped_acquire lock;
  // A thread of C++ would lose its Python state, and threading.local's values, with each release.
  thread_local bool keeps_state = false;
  if (!std::exchange(keeps_state, true)) lock.inc_ref();
  const py::error_scope pending;
  const at::DisableRecordFunctionGuard unobserved;
  try {
    action();
  } catch (py::error_already_set& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
    error.discard_as_unraisable("torch_npu's observer");
  }
}

void for_each_tensor(c10::ArrayRef<const c10::IValue> values,
                     c10::function_ref<void(size_t, const at::Tensor&)> visit) {
  for (size_t position = 0; position < values.size(); ++position) {
    const c10::IValue& value = values[position];
    for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (item.isTensor() && item.toTensor().defined()) visit(position, item.toTensor());
    }
  }
}

// An operator on a subclass, fake or functorch tensor runs other operators, if any, on the device.
bool is_wrapper(const at::Tensor& tensor) {
  using c10::DispatchKey;
  return tensor.key_set().has_any(c10::python_ks | c10::functorch_transforms_ks |
                                  c10::DispatchKeySet(DispatchKey::Functionalize));
}

bool works_on_npu(c10::ArrayRef<const c10::IValue> values) {
  bool found = std::ranges::any_of(values, [](const c10::IValue& value) {
    return value.isDevice() && value.toDevice().type() == kNpu;
  });
  bool is_wrapped = false;
  for_each_tensor(values, [&](size_t /*position*/, const at::Tensor& tensor) {
    found |= tensor.is_privateuseone();
    is_wrapped |= is_wrapper(tensor);
  });
  return found && !is_wrapped;
}

// Each tuple holds the fields of Operand in torch_npu/_debug/check/operators.py.
py::list described(c10::ArrayRef<const c10::IValue> values) {
  py::list operands;
  for_each_tensor(values, [&](size_t position, const at::Tensor& tensor) {
    if (!tensor.is_privateuseone() || !tensor.has_storage() || is_wrapper(tensor)) return;
    const DeviceIndex device = tensor.device().index();
    operands.append(py::make_tuple(position, c10::getDtypeNames(tensor.scalar_type()).first,
                                   tensor.itemsize(), tensor.sizes().vec(), tensor.strides().vec(),
                                   tensor.storage_offset(),
                                   std::bit_cast<uintptr_t>(tensor.storage().data()), +device,
                                   std::bit_cast<uintptr_t>(Stream::current(device).handle())));
  });
  return operands;
}

// The hashable form of an argument, which torch_npu/_debug/check/features.py reads.
py::object signature_of(const c10::IValue& value) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return py::none();
    const auto numbers = [](at::IntArrayRef values) { return py::tuple(py::cast(values.vec())); };
    const bool has_sizes = !tensor.is_nested();
    const bool is_strided = has_sizes && tensor.layout() == at::kStrided;
    return py::make_tuple(
        "tensor", c10::getDtypeNames(tensor.scalar_type()).first,
        numbers(has_sizes ? tensor.sizes() : at::IntArrayRef()),
        is_strided ? py::object(numbers(tensor.strides())) : py::str(c10::str(tensor.layout())),
        tensor.is_privateuseone(), tensor.requires_grad() && at::GradMode::is_enabled(),
        tensor.is_conj());
  }
  if (value.isList()) {
    py::list items;
    for (const c10::IValue& item : value.toListRef()) items.append(signature_of(item));
    return py::make_tuple("list", py::tuple(items));
  }
  if (value.isInt()) return py::make_tuple("int", value.toInt());
  if (value.isBool()) return py::make_tuple("bool", value.toBool());
  if (value.isDouble()) return py::make_tuple("float", value.toDouble());
  if (value.isString()) return py::make_tuple("text", py::bytes(value.toStringRef()));
  if (value.isDevice()) return py::make_tuple("device", value.toDevice().type() == kNpu);
  return value.isNone() ? py::object(py::none()) : py::make_tuple("other", value.tagKind());
}

// The arguments of the operator whose beginning the observer is being told of.
thread_local c10::ArrayRef<const c10::IValue> beginning;

template <auto kConvert>
py::tuple converted_arguments() {
  py::tuple values(beginning.size());
  for (size_t i = 0; i < beginning.size(); ++i) values[i] = kConvert(beginning[i]);
  return values;
}

struct Observed final : at::ObserverContext {
  Launches before = launches_of_thread();
  int exceptions = std::uncaught_exceptions();
};

// Set inside an operator whose nested operators the observer has asked to skip.
thread_local const at::ObserverContext* skipping_within = nullptr;

std::unique_ptr<at::ObserverContext> operator_begins(const at::RecordFunction& call) {
  const auto name = call.operator_name();
  if (skipping_within != nullptr || !name || !works_on_npu(call.inputs())) return nullptr;
  auto context = std::make_unique<Observed>();
  beginning = call.inputs();
  const auto ending = c10::make_scope_exit([] { beginning = {}; });
  in_python([&] {
    const py::object hides =
        observer.attr("begin")(name->name, name->overload_name, described(call.inputs()));
    if (hides.cast<bool>()) skipping_within = context.get();
  });
  return context;
}

void operator_ends(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr) return;
  if (skipping_within == context) skipping_within = nullptr;
  const Observed& observed = *static_cast<Observed*>(context);
  const Launches& before = observed.before;
  const bool has_raised = std::uncaught_exceptions() > observed.exceptions;
  const Launches now = launches_of_thread();
  const c10::ArrayRef<const c10::IValue> results(call.outputs().data(), call.outputs().size());
  in_python([&] {
    observer.attr("end")(described(results), now.count - before.count, now.flops - before.flops,
                         has_raised);
  });
}

const char* kind_name(SlowPath kind) {
  switch (kind) {
    case SlowPath::kSync:
      return "sync";
    case SlowPath::kWidened:
      return "widened";
    case SlowPath::kMovedAsIntegers:
      return "moved as integers";
    case SlowPath::kStagedView:
      return "staged view";
    case SlowPath::kRefused:
      return "refused";
    case SlowPath::kFallback:
      return "fallback";
  }
  return "";
}

void observe(const py::object& chosen) {
  observer = chosen;
  set_observer(Observer::kChecker, true);
  hooks::slow_path = [](SlowPath kind, std::string_view name, std::string_view detail) {
    in_python([&] { observer.attr("notice")(kind_name(kind), name, detail); });
  };
  at::addGlobalCallback(at::RecordFunctionCallback(operator_begins, operator_ends)
                            .needsInputs(true)
                            .needsOutputs(true)
                            .scopes({at::RecordScope::FUNCTION}));
}

// A launch may hold locks, so the Python line is looked up when its outermost operator begins.
void find_launch_sites(const py::object& finder) {
  static thread_local bool is_within = false;
  track_launches();
  site_finder = finder;
  const auto begins = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (is_within || !works_on_npu(call.inputs())) return nullptr;
    in_python([] { set_launch_site(site_finder().cast<std::string>()); });
    is_within = true;
    return std::make_unique<Observed>();
  };
  const auto ends = [](const at::RecordFunction& /*call*/, at::ObserverContext* context) {
    if (context == nullptr) return;
    is_within = false;
    set_launch_site("");
  };
  at::addGlobalCallback(at::RecordFunctionCallback(begins, ends)
                            .needsInputs(true)
                            .scopes({at::RecordScope::FUNCTION}));
}

}  // namespace

void bind_observer(py::module_& module) {
  module.def("observe", observe);
  module.def("observed_signature", converted_arguments<signature_of>);
  module.def("observed_arguments", converted_arguments<torch::jit::toPyObject>);
  module.def("log_faults", log_faults);
  module.def("find_launch_sites",
             wrapped_with_gil([](const py::object& finder) { find_launch_sites(finder); }));
  module.def("set_launch_site", set_launch_site);
  module.def("memory_use", [](DeviceIndex device) {
    const auto stats = device_cache(device).stats();
    return std::tuple(stats.allocated_bytes[0].current, stats.allocated_bytes[0].peak,
                      stats.reserved_bytes[0].current);
  });
}

}  // namespace npu
