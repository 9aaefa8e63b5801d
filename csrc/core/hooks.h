// The callbacks through which a lower layer reaches a higher one without depending on it. The
// higher layer installs each hook, and a hook that is not installed costs one load.
//
// Note [Hooks, locks and the GIL]
// The sanitizer, slow-path and out-of-memory hooks run Python, and so take the GIL. A thread that
// holds the GIL may be waiting for the lock of an allocator or an event, so calling one of these
// hooks with such a lock held can deadlock. For that reason the allocators use events of
// Event::Kind::kUntraced, which call no hook. Waits release the GIL through `interpreter`: see
// Note [Waiting]. The hooks of lazy fusion take its own recursive mutex, and `fault_site` takes
// only the mutex of the launch history.
#pragma once

#include <c10/core/Device.h>
#include <c10/macros/Export.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace npu {

namespace detail {
struct Request;
}  // namespace detail

// Note [Deferred work]
// Lazy fusion defers operators so that later ones can be fused with them. Any other code that is
// about to use a stream, or to wait for one, first calls flush_deferred_work(), so the program
// always observes the order of its calls. Deferring takes no allocator lock and allocates no
// device memory.
class DeferredWork {
 public:
  virtual void launch() = 0;
  // Drops the outputs that lie in this memory, which has been freed.
  virtual void forget(const void* address, size_t bytes) = 0;

 protected:
  ~DeferredWork() = default;
};

// What the runtime needs from the Python interpreter while it waits.
struct Interpreter {
  // Returns the thread state to restore, or null if this thread did not hold the GIL.
  void* (*release_gil)();
  void (*restore_gil)(void* thread_state);
  void (*throw_if_interrupted)();
};

// The events that order streams and memory, for the stream sanitizer (torch.npu._sanitizer). We do
// not use torch's GPUTrace, because it cannot be turned off and loses the pending Python exception
// when a tensor is freed.
enum class SanitizerEvent : uint8_t {
  kStreamSynchronized,
  kEventRecorded,
  kEventAwaited,    // by a stream
  kEventCompleted,  // as seen by the host
  kEventDestroyed,
  kMemoryFreed,
};

// What `torch-npu check` is told of: waits, and each way in which we work around a refusal.
enum class SlowPath : uint8_t {
  kSync,             // the host waits for the device
  kWidened,          // an operator is retried in a wider dtype
  kMovedAsIntegers,  // data is moved as integers of the same width
  kStagedView,       // a collective works on a contiguous copy of a view
  kRefused,          // CANN refuses a call, so the operator composes its result or fails
  kFallback,         // an operator runs on the CPU
};

// The tools that can observe each launch.
enum class Observer : uint8_t { kProfiler, kLog, kFlops, kFaultSites, kChecker };

// These are exported because the bindings, a separate library, must see the same variables.
namespace hooks {

// Offers a launch to lazy fusion, and returns whether it was deferred. Set when the library loads.
C10_EXPORT inline bool (*lazy_fusion)(const detail::Request& request) = nullptr;
// Null while nothing is deferred.
C10_EXPORT inline std::atomic<DeferredWork*> deferred_work = nullptr;
// Returns a sentence that says where the kernel that failed was launched, or an empty string.
C10_EXPORT inline std::atomic<std::string (*)()> fault_site = nullptr;
C10_EXPORT inline std::atomic<const Interpreter*> interpreter = nullptr;
// `object` is the event's stream, event or freed Block. `stream` is set for a record or a wait.
C10_EXPORT inline std::atomic<void (*)(SanitizerEvent event, const void* object,
                                       const void* stream)>
    sanitizer = nullptr;
C10_EXPORT inline std::atomic<void (*)(SlowPath kind, std::string_view name,
                                       std::string_view detail)>
    slow_path = nullptr;
// Runs before an out-of-memory error reaches the user.
C10_EXPORT inline std::atomic<const std::function<void(c10::DeviceIndex, size_t bytes)>*>
    out_of_memory = nullptr;
// One bit for each Observer that is on.
C10_EXPORT inline std::atomic<unsigned> observers = 0;

}  // namespace hooks

inline void flush_deferred_work() {
  if (DeferredWork* work = hooks::deferred_work.load(std::memory_order_acquire)) [[unlikely]] {
    work->launch();
  }
}

inline void notify_sanitizer(SanitizerEvent event, const void* object,
                             const void* stream = nullptr) {
  if (const auto hook = hooks::sanitizer.load(std::memory_order_relaxed)) [[unlikely]] {
    hook(event, object, stream);
  }
}

inline void report_slow_path(SlowPath kind, std::string_view name, std::string_view detail = "") {
  if (const auto hook = hooks::slow_path.load(std::memory_order_relaxed)) [[unlikely]] {
    hook(kind, name, detail);
  }
}

inline bool has_observers() { return hooks::observers.load(std::memory_order_relaxed) != 0; }

inline bool is_observed_by(Observer observer) {
  return (hooks::observers.load(std::memory_order_relaxed) >> static_cast<int>(observer) & 1) != 0;
}

inline void set_observer(Observer observer, bool on) {
  const unsigned bit = 1U << static_cast<int>(observer);
  on ? hooks::observers.fetch_or(bit) : hooks::observers.fetch_and(~bit);
}

}  // namespace npu
