// Opens, synchronizes and closes devices, and creates their streams.
#include "csrc/stream/device.h"

#include <algorithm>
#include <map>

#include "csrc/core/affinity.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/stream/capture.h"
#include "csrc/stream/event.h"
#include "csrc/stream/stopping.h"

namespace npu {
namespace {

std::array<std::atomic<Device*>, kMaxDevices> devices{};
std::mutex devices_mutex;

thread_local const Device* bound = nullptr;

}  // namespace

std::atomic<int> deterministic_level = 1;

Device* Device::if_open(DeviceIndex index) {
  return index >= 0 && index < kMaxDevices ? devices[index].load(std::memory_order_acquire)
                                           : nullptr;
}

Device& Device::get(DeviceIndex index) {
  if (index < 0) index = current_device();
  if (Device* device = if_open(index)) [[likely]] {
    return *device;
  }
  initialize();
  check_device_index(index);
  const std::lock_guard lock(devices_mutex);
  if (devices[index] == nullptr) devices[index] = new Device(index);
  return *devices[index];
}

Device::Device(DeviceIndex index) : index_(index) {
  bound = nullptr;
  call(cann::aclrtSetDevice, index);
  call(cann::aclrtGetCurrentContext, &context_);
  FaultLog::install_callback();
  if (chip().has_bfloat16) {  // older chips always saturate
    call(cann::aclrtSetDeviceSatMode,
         chip().saturates ? ACL_RT_OVERFLOW_MODE_SATURATION : ACL_RT_OVERFLOW_MODE_INFNAN);
  }
  if (std::ranges::all_of(devices, [](const Device* other) { return other == nullptr; }))
    bind_process_to_cores(index);
}

void Device::abandon_all() {
  for (auto& device : devices) device = nullptr;
}

bool Device::close_all() noexcept {
  bool closed = true;
  for (auto& slot : devices) {
    Device* device = slot.exchange(nullptr);
    if (device == nullptr) continue;
    if (device->wait_was_abandoned || device->is_capturing()) {
      closed = false;
      continue;
    }
    warn_on_failure([&] {
      Wait wait("Closing the NPU", Wait::device_limit(), *device);
      device->drain_queues(wait);
      device->for_each_stream([](const StreamState& stream) {
        if (stream.id < kFirstExternal) call(cann::aclrtDestroyStream, stream.handle);
      });
      call(cann::aclrtResetDevice, device->index_);
    });
  }
  return closed;
}

void Device::bind() const {
  if (bound == this) return;
  call(cann::aclrtSetCurrentContext, context_);
  bound = this;
}

void Device::make_stream(c10::StreamId id) {
  TORCH_CHECK(id >= 0 && id < kFirstExternal, "There is no NPU stream with id ", id);
  const std::lock_guard lock(mutex_);
  if (streams_[id] != nullptr) return;
  bind();
  aclrtStream handle = nullptr;
  call(cann::aclrtCreateStreamWithConfig, &handle, 0,
       ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC);
  if (chip().saturates) call(cann::aclrtSetStreamOverflowSwitch, handle, 1);
  add_stream(id, handle, id < kFirstUnqueued ? queue_for_new_stream() : nullptr);
}

void Device::add_stream(c10::StreamId id, aclrtStream handle, TaskQueue* queue) {
  int32_t cann_id = -1;
  if (cann::aclrtStreamGetId) call(cann::aclrtStreamGetId, handle, &cann_id);
  auto* stream = new StreamState{*this, id, handle, queue, std::make_shared<Event>(), queue};
  stream->faults.cann_id = cann_id;
  streams_[id] = stream;
  end_of_streams_ = std::max<c10::StreamId>(end_of_streams_, id + 1);
}

TaskQueue* Device::queue_for_new_stream() {
  if (launch_settings().queue_level == 0) return nullptr;
  if (shared_queue_ != nullptr) return shared_queue_;
  auto* queue = new TaskQueue(
      [this] {
        bind_queue_thread_to_cores();
        bind();
      },
      [this](const TaskQueue& failed) {
        faults_.add_current_exception(
            [&](const StreamState& stream) { return stream.own_queue == &failed; });
      });
  if (!launch_settings().queue_per_stream) shared_queue_ = queue;
  return queue;
}

void Device::for_each_stream(const std::function<void(StreamState&)>& visit) const {
  for (c10::StreamId id = 0; id < end_of_streams_; ++id) {
    if (StreamState* stream = streams_[id]) visit(*stream);
  }
}

c10::StreamId Device::next_pool_stream(Pool pool) {
  const auto index = static_cast<int>(pool);
  const c10::StreamId size = pool == Pool::kUnqueued ? kFirstExternal - kFirstUnqueued
                                                     : launch_settings().streams_per_pool;
  return 1 + index * kPoolSize + streams_handed_out_[index]++ % size;
}

// An external stream has no task queue, because its owner launches on it directly.
c10::StreamId Device::adopt_stream(aclrtStream handle) {
  const std::lock_guard lock(mutex_);
  c10::StreamId id = -1;
  for_each_stream(
      [&](const StreamState& stream) { id = stream.handle == handle ? stream.id : id; });
  if (id >= 0) return id;
  id = std::max<c10::StreamId>(end_of_streams_, kFirstExternal);
  TORCH_CHECK(id < std::ssize(streams_), "npu:", +index_, " has too many external streams");
  bind();
  aclrtStreamStatus status{};
  call(cann::aclrtStreamQuery, handle, &status);  // fails for an invalid handle
  add_stream(id, handle, nullptr);
  return id;
}

void Device::drain_queues(Wait& wait) const {
  flush_deferred_work();
  for_each_stream([&](const StreamState& stream) {
    if (TaskQueue* queue = stream.own_queue) wait.until_issued({queue, queue->last_ticket()});
  });
  bind();
}

void Device::synchronize(std::string_view caller) {
  report_slow_path(SlowPath::kSync, caller);
  wait_until_idle(caller);
  if (hooks::sanitizer == nullptr) return;
  for_each_stream([](const StreamState& stream) {
    notify_sanitizer(SanitizerEvent::kStreamSynchronized, stream.handle);
  });
}

void Device::wait_until_idle(std::string_view caller) {
  drain(caller);
  throw_if_failed();
}

void Device::drain(std::string_view caller, Wait::Limit limit) {
  if (is_capturing()) refuse_during_capture(caller);
  Wait wait(caller, limit, *this);
  drain_queues(wait);
  for_each_stream([&](StreamState& stream) {
    if (stream.id < kFirstExternal && !Stream(stream).is_recording_graph())
      Stream(stream).drain(wait);
  });
  // Other libraries' streams cannot be polled.
  wait.until([&] { return faults_.collect_from_all_streams(wait.slice()); });
  wait_was_abandoned = false;
}

void Device::throw_if_failed() {
  throw_if_stopped(*this);
  faults_.throw_if_any();
}

void Device::release_when_idle(std::function<void()> action) noexcept {
  if (!is_alive()) return;
  if (const std::lock_guard lock(mutex_); is_capturing())
    return after_capture_.push_back(std::move(action));
  try {
    drain("Releasing NPU memory");
  } catch (const std::exception&) {
    faults_.postpone_current_exception();
  }
  if (!wait_was_abandoned) return warn_on_failure(action);
  const std::lock_guard lock(mutex_);
  after_capture_.push_back(std::move(action));  // the device may still use what it holds
}

void Device::capture_ended() noexcept {
  std::unique_lock lock(mutex_);
  if (--captures_ > 0) return;
  auto actions = std::exchange(after_capture_, {});
  lock.unlock();
  for (auto& action : actions) release_when_idle(std::move(action));
}

void Device::finish() {
  if (is_capturing()) return;
  if (!wait_was_abandoned) {
    drain("Finishing the NPU's work");
    // Each pass warns of one fault.
    for (bool may_have_more = true; std::exchange(may_have_more, false);) {
      warn_on_failure([&] {
        may_have_more = true;
        faults_.throw_if_any();
        may_have_more = false;
      });
    }
    return;
  }
  const auto ends_soon = [this] {
    try {
      drain("", {500, ""});
    } catch (const c10::Error&) {
      if (!wait_was_abandoned) throw;
    }
    return !wait_was_abandoned;
  };
  if (ends_soon()) return faults_.throw_if_any();
  // An abort makes room for the tasks in our queues, and those may hang too.
  for (int tries = 0; tries < 2 && cann::aclrtDeviceTaskAbort; ++tries) {
    if (cann::aclrtDeviceTaskAbort(index_, /*timeout=*/10000) != ACL_SUCCESS || ends_soon()) break;
  }
}

std::pair<size_t, size_t> Device::free_and_total_memory() const {
  bind();
  std::pair<size_t, size_t> bytes;
  call(cann::aclrtGetMemInfo, ACL_HBM_MEM, &bytes.first, &bytes.second);
  return bytes;
}

// Before the A3 a device can have at most eight peers, and only trying reveals that limit.
bool Device::open_access_to(const Device& peer) const {
  bind();
  int32_t possible = 0;
  call(cann::aclrtDeviceCanAccessPeer, &possible, index_, peer.index_);
  if (possible == 0) return false;
  if (cann::aclrtDeviceEnablePeerAccess(peer.index_, 0) == ACL_SUCCESS) return true;
  clear_cann_error();
  return false;
}

bool Device::connect_to(const Device& peer) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<DeviceIndex, DeviceIndex>, bool>;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = known.try_emplace(std::minmax(index_, peer.index_), false);
  if (is_new) entry->second = open_access_to(peer) && peer.open_access_to(*this);
  return entry->second;
}

void Device::change_deterministic(int level) {
  Wait wait("Changing the deterministic mode", Wait::device_limit(), *this);
  drain_queues(wait);
  if ((level >= 2) != (deterministic_ >= 2))
    call(needed(cann::aclrtSetSysParamOpt), ACL_OPT_STRONG_CONSISTENCY, level >= 2 ? 1 : 0);
  call(cann::aclrtCtxSetSysParamOpt, ACL_OPT_DETERMINISTIC, level == 2 ? 1 : level);
  deterministic_ = level;
}

void finish_all_work() noexcept {
  for (Device* device : devices) {
    if (device != nullptr) warn_on_failure([&] { device->finish(); });
  }
}

}  // namespace npu
