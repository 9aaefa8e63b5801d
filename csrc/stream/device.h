// An open device, and the state of its streams.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "abi/acl_runtime_types.h"
#include "csrc/compat/pool_id.h"
#include "csrc/core/system.h"
#include "csrc/stream/backlog.h"
#include "csrc/stream/fault_log.h"
#include "csrc/stream/lifecycle.h"
#include "csrc/stream/waiting.h"

namespace npu {

// The level that torch.use_deterministic_algorithms(True) requests from CANN. Python's
// set_deterministic_level changes it.
extern std::atomic<int> deterministic_level;

class Capture;
class Device;
class Event;

// The state that a Stream refers to. It is never freed.
struct StreamState {
  Device& device;
  const c10::StreamId id;
  const aclrtStream handle;
  TaskQueue* const own_queue;
  const std::shared_ptr<Event> fence;  // for other streams to wait on
  // Null while the stream captures or updates a graph, since CANN must then get each task at once.
  std::atomic<TaskQueue*> queue;
  std::atomic<Capture*> capture = nullptr;
  std::atomic<bool> is_updating = false;
  c10::MempoolId_t update_pool{};  // see TaskGroup
  StreamFaults faults{};
  Backlog backlog{};
};

// An open device: its context, its streams and their task queues. It is never freed.
class Device {
 public:
  // Note [Stream ids]
  // 0 is the default stream. Then come the ordinary pool, the high-priority pool, the streams
  // without a task queue, and the external streams of other libraries. The CANN stream behind an id
  // is created on first use.
  enum class Pool : uint8_t { kOrdinary, kHighPriority, kUnqueued };
  static constexpr c10::StreamId kPoolSize = 32;
  static constexpr c10::StreamId kFirstUnqueued = 1 + 2 * kPoolSize;
  static constexpr c10::StreamId kFirstExternal = kFirstUnqueued + 4;

  // Creates the context on first use. A negative index means the current device.
  static Device& get(DeviceIndex index);
  static Device* if_open(DeviceIndex index);
  static void abandon_all();
  // Returns false if a device stays open because it is capturing or its work did not finish.
  static bool close_all() noexcept;

  DeviceIndex index() const { return index_; }
  void bind() const;

  StreamState& stream(c10::StreamId id) {
    if (id < 0 || id >= std::ssize(streams_) ||
        streams_[id].load(std::memory_order_acquire) == nullptr) [[unlikely]] {
      make_stream(id);
    }
    return *streams_[id].load(std::memory_order_relaxed);
  }
  void for_each_stream(const std::function<void(StreamState&)>& visit) const;
  c10::StreamId next_pool_stream(Pool pool);
  c10::StreamId adopt_stream(aclrtStream handle);

  // `caller` names the user's call in errors. See Note [Waiting].
  void synchronize(std::string_view caller = "torch.npu.synchronize()");
  // Like synchronize(), for internal use: it is not reported to the sanitizer.
  void wait_until_idle(std::string_view caller);
  // Like wait_until_idle(), but faults stay in the log for a later wait to throw.
  void drain(std::string_view caller, Wait::Limit limit = Wait::device_limit());
  // For destructors: runs the action once all queued work is done, or after the capture if one is
  // active. A failure is kept for the next wait to throw.
  void release_when_idle(std::function<void()> action) noexcept;

  FaultLog& faults() { return faults_; }
  // Every wait or query that the program makes ends with this call. See Note [Faults].
  void throw_if_failed();
  // Waits for the device at exit. If an earlier wait was abandoned and the work is still running,
  // the work is aborted.
  void finish();

  bool is_capturing() const { return captures_.load(std::memory_order_relaxed) > 0; }
  void capture_began() { ++captures_; }
  void capture_ended() noexcept;

  std::pair<size_t, size_t> free_and_total_memory() const;
  // Enables peer access in both directions. Returns false if that is not possible.
  bool connect_to(const Device& peer);
  void set_deterministic(int level) {
    if (deterministic_.load(std::memory_order_relaxed) != level) change_deterministic(level);
  }

  std::atomic<bool> wait_was_abandoned = false;
  std::atomic<bool> ran_backward_pass = false;

 private:
  explicit Device(DeviceIndex index);

  void make_stream(c10::StreamId id);
  void add_stream(c10::StreamId id, aclrtStream handle, TaskQueue* queue);
  TaskQueue* queue_for_new_stream();
  void drain_queues(Wait& wait) const;
  bool open_access_to(const Device& peer) const;
  void change_deterministic(int level);

  DeviceIndex index_;
  aclrtContext context_ = nullptr;
  std::atomic<int> deterministic_ = 0;
  std::atomic<int> captures_ = 0;
  std::mutex mutex_;
  TaskQueue* shared_queue_ = nullptr;
  std::array<std::atomic<StreamState*>, kFirstExternal + 2048> streams_{};
  std::atomic<c10::StreamId> end_of_streams_ = 0;
  std::array<std::atomic<uint32_t>, 3> streams_handed_out_{};
  std::vector<std::function<void()>> after_capture_;
  FaultLog faults_{*this};
};

// Waits for every open device, and warns of the faults that were never raised.
void finish_all_work() noexcept;

}  // namespace npu
