// Bindings for the allocator features that torch.accelerator does not offer.
#include <ATen/ops/empty_strided.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include <bit>

#include "csrc/compat/host_stats.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/device_cache.h"
#include "csrc/memory/ipc.h"
#include "csrc/memory/pinned_memory.h"
#include "csrc/ops/layout/memory.h"
#include "csrc/python/bindings.h"

namespace npu {
namespace {

using namespace py::literals;

DeviceCache& cache(int64_t index) { return device_cache(checked(index)); }

template <class Visit>
void for_each_cache(const Visit& visit) {
  for (DeviceIndex device = 0; device < device_count(); ++device) visit(device_cache(device));
}

// Returns empty lists of frames and later fills them all at once, since symbolizing is slow.
class Frames {
 public:
  py::list of(const Traceback& traceback) {
    return traceback ? lists_[std::static_pointer_cast<torch::CapturedTraceback>(traceback)]
                     : py::list();
  }

  void fill() {
    std::vector<torch::CapturedTraceback*> tracebacks;
    tracebacks.reserve(lists_.size());
    for (const auto& [traceback, list] : lists_) tracebacks.push_back(traceback.get());
    const torch::SymbolizedTracebacks named = torch::symbolize(tracebacks);
    py::list frames;
    for (const auto& frame : named.all_frames)
      frames.append(py::dict("name"_a = frame.funcname, "filename"_a = frame.filename,
                             "line"_a = frame.lineno));
    auto indices = named.tracebacks.begin();
    for (auto& [traceback, list] : lists_) {
      for (const uint64_t index : *indices++) list.append(frames[index]);
    }
  }

 private:
  std::map<std::shared_ptr<torch::CapturedTraceback>, py::list> lists_;
};

py::dict describe(const SegmentInfo& segment, Frames& frames) {
  py::list blocks;
  size_t address = segment.address;
  for (const auto& block : segment.blocks) {
    const char* state = block.allocated ? "active_allocated"
                        : block.active  ? "active_pending_free"
                                        : "inactive";
    blocks.append(py::dict("address"_a = std::exchange(address, address + block.size),
                           "size"_a = block.size, "requested_size"_a = block.requested_size,
                           "state"_a = state, "frames"_a = frames.of(block.traceback)));
  }
  return py::dict("device"_a = int{segment.device}, "address"_a = segment.address,
                  "total_size"_a = segment.total_size, "allocated_size"_a = segment.allocated_size,
                  "active_size"_a = segment.active_size,
                  "requested_size"_a = segment.requested_size,
                  "stream"_a = std::bit_cast<uintptr_t>(segment.stream),
                  "segment_type"_a = segment.is_large ? "large" : "small",
                  "segment_pool_id"_a = segment.pool, "is_expandable"_a = segment.is_expandable,
                  "frames"_a = frames.of(segment.traceback), "blocks"_a = blocks);
}

py::dict describe(const TraceEntry& entry, Frames& frames) {
  py::dict described("action"_a = TraceEntry::kNames[entry.action], "size"_a = entry.size,
                     "stream"_a = std::bit_cast<uintptr_t>(entry.stream),
                     "time_us"_a = entry.microseconds, "pool_id"_a = entry.pool,
                     "frames"_a = frames.of(entry.traceback));
  described[entry.action == TraceEntry::kOutOfMemory ? "device_free" : "addr"] = entry.address;
  return described;
}

py::dict snapshot(c10::MempoolId_t pool, bool with_traces) {
  py::list segments;
  py::list traces;
  Frames frames;
  for_each_cache([&](DeviceCache& one) {
    const MemorySnapshot taken = [&] {
      const py::gil_scoped_release unlocked;
      return one.snapshot(pool);
    }();
    for (const SegmentInfo& segment : taken.segments) segments.append(describe(segment, frames));
    if (!with_traces) return;
    py::list trace;
    for (const TraceEntry& entry : taken.trace) trace.append(describe(entry, frames));
    traces.append(trace);
  });
  frames.fill();
  return py::dict("segments"_a = segments, "device_traces"_a = traces);
}

template <bool kWithCpp>
Traceback gather() {
  return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/true, kWithCpp);
}

void configure_history(int tracebacks, bool with_cpp, size_t max_entries, bool clear,
                       const std::vector<std::string>& skipped) {
  HistoryOptions options{with_cpp ? gather<true> : gather<false>,
                         static_cast<Tracebacks>(tracebacks), max_entries};
  for (const std::string& action : skipped) {
    const auto found = std::ranges::find(TraceEntry::kNames, action);
    TORCH_CHECK(found != TraceEntry::kNames.end(), "skip_actions has the unknown action '", action,
                "'. The actions are ", c10::Join(", ", TraceEntry::kNames), ".");
    options.skipped_actions.set(found - TraceEntry::kNames.begin());
  }
  for_each_cache([&](DeviceCache& one) { one.configure_history(options, clear); });
}

py::dict host_stats() {
  const at::HostStats stats = pinned_allocator().get_stats();
  const auto amounts = [](const at::Stat& stat) {
    return py::dict("current"_a = stat.current, "peak"_a = stat.peak,
                    "allocated"_a = stat.allocated, "freed"_a = stat.freed);
  };
  const auto times = [](const at::DurationStat& stat) {
    return py::dict("total"_a = stat.total, "max"_a = stat.max, "min"_a = stat.min,
                    "count"_a = stat.count, "avg"_a = stat.count > 0 ? stat.total / stat.count : 0);
  };
  const compat::HostAmounts held = compat::amounts_of(stats);
  return py::dict(
      "allocations"_a = amounts(held.allocations),
      "allocated_bytes"_a = amounts(held.allocated_bytes),
      "active_requests"_a = amounts(held.active_requests),
      "active_bytes"_a = amounts(held.active_bytes), "num_host_alloc"_a = stats.num_host_alloc,
      "num_host_free"_a = stats.num_host_free, "host_alloc_time"_a = times(stats.host_alloc_time),
      "host_free_time"_a = times(stats.host_free_time));
}

c10::Storage storage_on(c10::DataPtr data, size_t bytes) {
  return {c10::Storage::use_byte_size_t(), bytes, std::move(data), &allocator(),
          /*resizable=*/false};
}

void bind_pools(py::module_& module) {
  py::class_<CustomAllocator, std::shared_ptr<CustomAllocator>>(
      module, "_npu_NPUAllocator",
      "A pair of C functions that allocate and free device memory, for a MemPool.")
      .def(py::init([](uintptr_t allocate, uintptr_t free) {
        return CustomAllocator{std::bit_cast<decltype(CustomAllocator::allocate)>(allocate),
                               std::bit_cast<decltype(CustomAllocator::free)>(free)};
      }));
  module.def("replace_allocator", wrapped([](const std::shared_ptr<CustomAllocator>& custom) {
               for_each_cache([](DeviceCache& one) {
                 TORCH_CHECK(!one.was_used(),
                             "Can't swap an already initialized allocator. Change it before ",
                             "the first NPU tensor is made, or use a MemPool.");
               });
               for_each_cache([&](DeviceCache& one) { one.replace_allocator(custom); });
             }));
  module.def("retain_pool",
             wrapped([](int64_t index, c10::MempoolId_t id, std::shared_ptr<CustomAllocator> custom,
                        bool use_on_oom, bool no_split) {
               cache(index).retain_pool(id, {std::move(custom), use_on_oom, no_split});
             }));
  module.def("_npu_releasePool", wrapped([](int64_t index, c10::MempoolId_t id) {
               if (!is_alive()) return;
               DeviceCache& owner = cache(index);
               owner.release_pool(id);
               Device* device = Device::if_open(checked(index));
               if (device == nullptr || owner.pool_users(id) > 0) return;
               device->release_when_idle([&owner, id] { owner.release_cached(id); });
             }));
  module.def("pool_users", wrapped([](int64_t index, c10::MempoolId_t id) {
               return cache(index).pool_users(id);
             }));
  module.def("begin_route", wrapped([](int64_t index, c10::MempoolId_t id) {
               cache(index).begin_allocate_to_pool(id);
             }));
  module.def("end_route", wrapped([](int64_t index, c10::MempoolId_t id) {
               cache(index).end_allocate_to_pool(id);
             }));
}

void bind_sharing(py::module_& module) {
  module.def("lend", wrapped_with_gil([](const c10::Storage& storage, bool single_use) {
               const Loan loan = [&] {
                 const py::gil_scoped_release unlocked;
                 return lend(storage.data_ptr(), single_use);
               }();
               return py::make_tuple(py::bytes(loan.handle), loan.offset, py::bytes(loan.ledger),
                                     loan.number);
             }));
  module.def("borrow", wrapped([](int64_t index, std::string handle, size_t bytes, size_t offset,
                                  std::string ledger, uint64_t number) {
               return storage_on(borrow({std::move(handle), offset, std::move(ledger), number},
                                        Device::get(checked(index))),
                                 bytes);
             }));
  module.def("collect_loans", wrapped([] { return is_alive() ? collect_loans() : 0; }));
}

}  // namespace

void bind_memory(py::module_& module) {
  module.def("memory_info",
             wrapped([](DeviceIndex index) { return Device::get(index).free_and_total_memory(); }));
  module.def("memory_fraction", wrapped([](int64_t index) { return cache(index).fraction(); }));
  module.def("set_memory_fraction",
             wrapped([](double fraction, int64_t index) { cache(index).set_fraction(fraction); }));
  module.def("overcommit", wrapped([](int64_t index) { return cache(index).overcommit(); }));
  module.def("oom_rejections", wrapped_with_gil([](int64_t index) {
               return cache(index).stats().num_oom_rejections;
             }));
  module.def("allocator_settings", wrapped([] { return allocator_settings().text; }));
  module.def("_npu_npuCachingAllocator_set_allocator_settings",
             wrapped([](const std::string& text) { change_allocator_settings(text); }));
  module.def(
      "unmap_cached_pages", wrapped([] {
        TORCH_CHECK(
            allocator_settings().expandable,
            "empty_virt_addr_cache() needs PYTORCH_NPU_ALLOC_CONF=expandable_segments:True.");
        for_each_cache([](DeviceCache& one) { one.release_cached({}, /*keep_pages=*/true); });
      }));
  module.def("erase_stream", wrapped([](const at::Tensor& tensor, c10::Stream stream) {
               erase_stream(tensor.storage().data_ptr(), Stream(stream));
             }));
  module.def("_weak_ref_tensor", wrapped(weak_reference));
  module.def("_empty_strided_npu",
             wrapped([](const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides,
                        at::ScalarType dtype) {
               return at::empty_strided(sizes, strides, at::TensorOptions(dtype).device(kNpu));
             }));

  module.def("memory_snapshot", wrapped_with_gil(snapshot));
  module.def("configure_memory_history", wrapped(configure_history));
  module.def("set_out_of_memory_observer", [](std::function<void(DeviceIndex, size_t)> callback) {
    hooks::out_of_memory =
        new std::function(std::move(callback));  // another thread may be in the old one
  });

  module.def("host_memory_stats", wrapped_with_gil(host_stats));
  module.def("reset_peak_host_memory_stats",
             wrapped([] { pinned_allocator().reset_peak_stats(); }));
  module.def("reset_accumulated_host_memory_stats",
             wrapped([] { pinned_allocator().reset_accumulated_stats(); }));
  module.def("empty_host_cache", wrapped([] { pinned_allocator().empty_cache(); }));
  bind_pools(module);
  bind_sharing(module);
}

}  // namespace npu
