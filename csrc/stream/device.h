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

// What torch.use_deterministic_algorithms(True) asks of CANN: see set_deterministic_level.
extern std::atomic<int> deterministic_level;

class Capture;
class Device;
class Event;

// What a Stream refers to. Never freed.
struct StreamState {
  Device& device;
  const c10::StreamId id;
  const aclrtStream handle;
  TaskQueue* const own_queue;
  const std::shared_ptr<Event> fence;  // for other streams to wait on
  // A graph must get its tasks at once, so the queue is null while one is captured or updated.
  std::atomic<TaskQueue*> queue;
  std::atomic<Capture*> capture = nullptr;
  std::atomic<bool> is_updating = false;
  c10::MempoolId_t update_pool{};  // see TaskGroup
  StreamFaults faults{};
  Backlog backlog{};
};

// A device in use: its context, its streams and their task queues. Never freed.
class Device {
 public:
  // Note [Stream ids]
  // 0 is the default stream. The pool follows, then the pool for high priority, then streams with
  // no task queue, then those of other libraries. CANN's stream behind an id is made on first use.
  enum class Pool : uint8_t { kOrdinary, kHighPriority, kUnqueued };
  static constexpr c10::StreamId kPoolSize = 32;
  static constexpr c10::StreamId kFirstUnqueued = 1 + 2 * kPoolSize;
  static constexpr c10::StreamId kFirstExternal = kFirstUnqueued + 4;

  // Makes the context on first use. A negative index means the current device.
  static Device& get(DeviceIndex index);
  static Device* if_open(DeviceIndex index);
  static void forget_all();
  // False if a device is left open, because its work does not end.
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
  // The same for our own ends: the sanitizer does not see it.
  void wait_until_idle(std::string_view caller);
  // The same, but faults stay in the log for a later wait to throw.
  void drain(std::string_view caller, Wait::Limit limit = Wait::device_limit());
  // For destructors: runs the action once all work so far is done, or after the capture if one is
  // underway. A failure is kept for the next wait to throw.
  void release_when_idle(std::function<void()> action) noexcept;

  FaultLog& faults() { return faults_; }
  // Ends every wait or query of the program's. See Note [Faults].
  void throw_if_failed();
  // At exit. Work that a wait gave up on is aborted, if it has still not ended.
  void finish();

  bool is_capturing() const { return captures_.load(std::memory_order_relaxed) > 0; }
  void capture_began() { ++captures_; }
  void capture_ended() noexcept;

  std::pair<size_t, size_t> free_and_total_memory() const;
  // Opens both directions. False if the two cannot reach each other's memory.
  bool connect_to(const Device& peer);
  void set_deterministic(int level) {
    if (deterministic_.load(std::memory_order_relaxed) != level) change_deterministic(level);
  }

  std::atomic<bool> wait_was_abandoned = false;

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

// Waits for every device in use, and warns of failures that nobody has seen.
void finish_all_work() noexcept;

}  // namespace npu
