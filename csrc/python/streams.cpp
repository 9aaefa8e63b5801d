// Bindings for streams, events and graphs.
#include <torch/csrc/Event.h>

#include <bit>

#include "csrc/backend/graph.h"
#include "csrc/backend/task_group.h"
#include "csrc/backend/torch_hooks.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/distributed/accesses.h"
#include "csrc/memory/block_pool.h"
#include "csrc/python/bindings.h"
#include "csrc/stream/core_limits.h"

namespace npu {
namespace {

c10::Event& event_of(py::handle object) {
  TORCH_CHECK_TYPE(THPEvent_Check(object.ptr()), "Expected an event, but got ",
                   Py_TYPE(object.ptr())->tp_name);
  return reinterpret_cast<THPEvent*>(object.ptr())->event;
}

// The runtime may destroy the callback on any thread, even after the interpreter has shut down.
std::function<void()> for_other_threads(py::function function) {
  const std::shared_ptr<PyObject> held(function.release().ptr(), [](PyObject* object) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire lock;
    Py_DECREF(object);
  });
  return [held] {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire lock;
    py::handle(held.get())();
  };
}

py::object& sanitizer_callback = *new py::object;

// The name of the method of Python's RaceChecker that handles the event.
const char* handler_name(SanitizerEvent event) {
  switch (event) {
    case SanitizerEvent::kStreamSynchronized:
      return "synchronized";
    case SanitizerEvent::kEventRecorded:
      return "recorded";
    case SanitizerEvent::kEventAwaited:
      return "awaited";
    case SanitizerEvent::kEventCompleted:
      return "reached";
    case SanitizerEvent::kEventDestroyed:
      return "destroyed";
    case SanitizerEvent::kMemoryFreed:
      return "freed";
  }
  return "";
}

uintptr_t as_number(const void* address) { return std::bit_cast<uintptr_t>(address); }

// Calls the listener with the arguments that `describe` returns. An exception may be pending.
void tell_sanitizer(c10::function_ref<py::tuple()> describe) {
  if (Py_IsInitialized() == 0) return;
  const py::gil_scoped_acquire lock;
  const py::error_scope pending_exception;
  try {
    const py::object callback = sanitizer_callback;
    if (!callback.is_none()) callback(*describe());
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("the NPU sanitizer");
  }
}

void call_sanitizer(SanitizerEvent event, const void* object, const void* stream) {
  tell_sanitizer([&]() -> py::tuple {
    const char* name = handler_name(event);
    if (event == SanitizerEvent::kMemoryFreed) {
      // Only the allocator knows which stream will reuse the block, and which ones it waits for.
      const auto& block = *static_cast<const Block*>(object);
      py::list recorded;
      for (const Stream other : block.other_streams) recorded.append(as_number(other.handle()));
      return py::make_tuple(name, as_number(block.address), as_number(block.pool->stream.handle()),
                            recorded);
    }
    if (stream == nullptr) return py::make_tuple(name, as_number(object));
    return py::make_tuple(name, as_number(object), as_number(stream));
  });
}

void describe_collective(std::string_view name, Stream stream, at::TensorList read,
                         at::TensorList written) {
  tell_sanitizer([&]() -> py::tuple {
    py::list uses;
    for (const bool writes : {false, true}) {
      for (const at::Tensor& tensor : writes ? written : read) {
        if (tensor.numel() == 0) continue;
        const auto layout =
            py::make_tuple(tensor.itemsize(), py::tuple(py::cast(tensor.sizes().vec())),
                           py::tuple(py::cast(tensor.strides().vec())), tensor.storage_offset());
        uses.append(py::make_tuple(as_number(tensor.storage().data()), layout, writes));
      }
    }
    return py::make_tuple("collective", name, as_number(stream.handle()), uses);
  });
}

void bind_stream_functions(py::module_& module) {
  module.attr("STREAM_POOL_SIZE") = Device::kPoolSize;
  module.def("current_stream_id",
             wrapped_with_gil([](int64_t index) { return current_stream_id(checked(index)); }));
  module.def("check_stream_id", wrapped_with_gil([](int64_t index, int64_t id) {
               const DeviceIndex device = checked(index);
               if (id < 0 || id >= Device::kFirstExternal) Device::get(device).stream(id);
             }));
  module.def("next_unqueued_stream", wrapped([](int64_t index) {
               return Device::get(checked(index)).next_pool_stream(Device::Pool::kUnqueued);
             }));
  module.def("adopt_stream", wrapped([](int64_t index, uintptr_t handle) {
               return Device::get(checked(index)).adopt_stream(std::bit_cast<aclrtStream>(handle));
             }));
  module.def("stream_handle", wrapped_with_gil([](c10::Stream stream) {
               return std::bit_cast<uintptr_t>(Stream(stream).handle());
             }));
  // Older releases of torch.Stream lack these two.
  module.def("stream_native_handle", wrapped([](c10::Stream stream) {
               return std::bit_cast<uintptr_t>(native_handle(stream));
             }));
  module.def("stream_is_capturing",
             wrapped_with_gil([](c10::Stream stream) { return is_capturing(stream); }));
  module.def("launch_host_function",
             wrapped_with_gil([](c10::Stream stream, py::function function) {
               auto call_back = for_other_threads(std::move(function));
               const py::gil_scoped_release unlocked;
               Stream(stream).call_on_host(std::move(call_back));
             }));
  module.def("stream_core_limits",
             wrapped([](c10::Stream stream) { return core_limits(Stream(stream)); }));
  module.def("set_stream_core_limits", wrapped([](c10::Stream stream, CoreCounts counts) {
               set_core_limits(Stream(stream), counts);
             }));
  module.def("reset_stream_core_limits",
             wrapped([](c10::Stream stream) { reset_core_limits(Stream(stream)); }));
  module.def("set_sanitizer_listener", [](py::object callback) {
    hooks::sanitizer = callback.is_none() ? nullptr : call_sanitizer;
    hooks::collective_accesses = callback.is_none() ? nullptr : describe_collective;
    sanitizer_callback = std::move(callback);
  });
  module.def("sync_debug_mode", [] { return static_cast<int>(sync_debug_mode.load()); });
  module.def("set_sync_debug_mode",
             [](int mode) { sync_debug_mode = static_cast<SyncDebugMode>(mode); });
}

void bind_events(py::module_& module) {
  module.def("make_event_shared", wrapped_with_gil([](py::handle event) {
               attach_event(event_of(event), Event(Event::Kind::kShared), current_device());
             }));
  module.def("make_event_external", wrapped_with_gil([](py::handle event) {
               attach_event(event_of(event), Event(Event::Kind::kExternal), current_device());
             }));
  module.def(
      "open_event", wrapped_with_gil([](py::handle event, int64_t index, const std::string& bytes) {
        aclrtIpcEventHandle handle{};
        TORCH_CHECK_VALUE(bytes.size() == sizeof(handle), "An event's IPC handle has ",
                          sizeof(handle), " bytes, not ", bytes.size());
        bytes.copy(handle.reserved, sizeof(handle));
        attach_event(event_of(event), Event(Device::get(checked(index)), handle), checked(index));
      }));
  module.def("event_ipc_handle", wrapped_with_gil([](py::handle event) {
               const aclrtIpcEventHandle handle = unwrap_event(event_of(event)).ipc_handle();
               return py::bytes(handle.reserved, sizeof(handle));
             }));
  module.def("reset_event", wrapped_with_gil([](py::handle event, c10::Stream stream) {
               unwrap_event(event_of(event)).reset(Stream(stream));
             }));
  module.def("event_time", wrapped_with_gil([](py::handle event) {
               return unwrap_event(event_of(event)).microseconds_since_boot();
             }));
  // torch.Event's own method rejects instances of its subclasses.
  module.def("elapsed_time", wrapped_with_gil([](py::handle start, py::handle end) {
               for (const py::handle event : {start, end}) {
                 if (!event_of(event).query()) event_of(event).synchronize();
               }
               return event_of(start).elapsedTime(event_of(end));
             }));
}

void bind_graphs(py::module_& module) {
  py::class_<Graph>(module, "Graph",
                    "A graph of captured NPU work. Use it through torch.npu.NPUGraph.")
      .def(py::init())
      .def("capture_begin", wrapped([](Graph& graph, c10::MempoolId_t pool, int mode) {
             graph.capture_begin(pool, static_cast<at::GraphCaptureMode>(mode));
           }),
           "Begin capturing the current stream, with memory from the given pool.")
      .def("capture_end", wrapped([](Graph& graph) { graph.capture_end(); }),
           "End the capture. After this the graph can be replayed.")
      .def("replay", wrapped([](Graph& graph) { graph.replay(); }),
           "Launch the captured work on the current stream of the graph's device.")
      .def("reset", wrapped([](Graph& graph) { graph.reset(); }),
           "Delete the captured work and release its memory pool, so that the graph can capture "
           "again.")
      .def(
          "pool", wrapped([](const Graph& graph) { return graph.pool(); }),
          "Return the id of the graph's memory pool. Pass it to another capture to share the pool.")
      .def("debug_dump",
           wrapped([](Graph& graph, const std::string& path) { graph.debug_dump(path); }),
           "Write the graph's tasks to a JSON file.");
  const py::class_<TaskGroup> task_group(
      module, "_NPUTaskGroupHandle",
      "Identifies a group of captured operators for graph_task_update_begin().");
  module.def("begin_task_group",
             wrapped([](c10::Stream stream) { begin_task_group(Stream(stream)); }));
  module.def("end_task_group",
             wrapped([](c10::Stream stream) { return end_task_group(Stream(stream)); }));
  module.def("begin_task_update", wrapped([](c10::Stream stream, const TaskGroup& group) {
               begin_task_update(Stream(stream), group);
             }));
  module.def("end_task_update",
             wrapped([](c10::Stream stream) { end_task_update(Stream(stream)); }));
}

// As in torch.cuda.cudart(), addresses are integers, and the functions return CANN's status.
void bind_runtime_calls(py::module_ module) {
  const auto in_context = [](const auto& function) -> const auto& {
    Device::get(-1).bind();
    return needed(function);
  };
  module.def("npuHostRegister", wrapped([=](uintptr_t address, size_t bytes, uint32_t flags) {
               return in_context(cann::aclrtHostRegisterV2)(std::bit_cast<void*>(address), bytes,
                                                            flags);
             }),
             "Register host memory, given its address, size and flags. Return CANN's status.");
  module.def("npuHostUnregister", wrapped([=](uintptr_t address) {
               return in_context(cann::aclrtHostUnregister)(std::bit_cast<void*>(address));
             }),
             "Unregister the host memory at the address. Return CANN's status.");
  module.def("npuStreamCreate", wrapped([=](uintptr_t result) {
               return in_context(cann::aclrtCreateStream)(std::bit_cast<aclrtStream*>(result));
             }),
             "Create a stream and store its handle at the address. Return CANN's status.");
  module.def("npuStreamDestroy", wrapped([=](uintptr_t handle) {
               return in_context(cann::aclrtDestroyStream)(std::bit_cast<aclrtStream>(handle));
             }),
             "Destroy the stream with the handle. Return CANN's status.");
}

}  // namespace

void bind_streams(py::module_& module) {
  bind_stream_functions(module);
  bind_events(module);
  bind_graphs(module);
  bind_runtime_calls(module.def_submodule(
      "_npurt", "A few of CANN's runtime functions, with addresses as integers."));
}

}  // namespace npu
