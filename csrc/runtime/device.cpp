#include "csrc/runtime/device.h"

#include "csrc/runtime/errors.h"

namespace npu {
namespace {

std::array<std::atomic<Device*>, kMaxDevices> devices{};
std::mutex devices_mutex;

thread_local DeviceIndex current = 0;
thread_local const Device* bound = nullptr;

}  // namespace

DeviceIndex current_device() { return current; }

void set_current_device(DeviceIndex index) {
  if (index == current) return;
  check_device_index(index);
  current = index;
}

DeviceScope::~DeviceScope() { current = previous_; }

Device* Device::if_open(DeviceIndex index) {
  return index >= 0 && index < kMaxDevices ? devices[index].load(std::memory_order_acquire)
                                           : nullptr;
}

Device& Device::get(DeviceIndex index) {
  if (index < 0) index = current;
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
  if (chip().has_bfloat16) {  // older chips have no choice
    call(cann::aclrtSetDeviceSatMode,
         chip().saturates ? ACL_RT_OVERFLOW_MODE_SATURATION : ACL_RT_OVERFLOW_MODE_INFNAN);
  }
  if (launch_settings().queue_level > 0) queue_ = new TaskQueue([this] { bind(); });
}

void Device::forget_all() {
  for (auto& device : devices) device = nullptr;
}

void Device::close_all() noexcept {
  for (auto& slot : devices) {
    Device* device = slot.exchange(nullptr);
    if (device == nullptr) continue;
    warn_on_failure([&] {
      device->flush();
      for (aclrtStream stream : device->streams_) {
        if (stream != nullptr) call(cann::aclrtDestroyStream, stream);
      }
      call(cann::aclrtResetDevice, device->index_);
    });
  }
}

void Device::bind() const {
  if (bound == this) return;
  call(cann::aclrtSetCurrentContext, context_);
  bound = this;
}

aclrtStream Device::stream_handle(c10::StreamId id) {
  TORCH_CHECK(id >= 0 && id < std::ssize(streams_), "There is no NPU stream with id ", id);
  if (aclrtStream known = streams_[id].load(std::memory_order_acquire)) return known;
  const std::lock_guard lock(mutex_);
  if (streams_[id] == nullptr) {
    bind();
    aclrtStream made = nullptr;
    call(cann::aclrtCreateStreamWithConfig, &made, 0,
         ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC);
    if (chip().saturates) call(cann::aclrtSetStreamOverflowSwitch, made, 1);
    streams_[id] = made;
  }
  return streams_[id];
}

c10::StreamId Device::next_pool_stream(bool high_priority) {
  const int pool = high_priority ? 1 : 0;
  return 1 + pool * kPoolSize + streams_handed_out_[pool]++ % kPoolSize;
}

void Device::flush() {
  if (queue_ != nullptr) queue_->drain();
  bind();
}

void Device::synchronize() {
  flush();
  call(cann::aclrtSynchronizeDevice);
}

std::pair<size_t, size_t> Device::free_and_total_memory() const {
  bind();
  std::pair<size_t, size_t> bytes;
  call(cann::aclrtGetMemInfo, ACL_HBM_MEM, &bytes.first, &bytes.second);
  return bytes;
}

void Device::enable_access_to(const Device& peer) {
  const std::lock_guard lock(mutex_);
  if (peers_[peer.index_]) return;
  bind();
  call(cann::aclrtDeviceEnablePeerAccess, peer.index_, 0);
  peers_[peer.index_] = true;
}

void Device::set_deterministic(bool wanted) {
  if (deterministic_.load(std::memory_order_relaxed) == wanted) return;
  flush();
  call(cann::aclrtCtxSetSysParamOpt, ACL_OPT_DETERMINISTIC, wanted ? 1 : 0);
  deterministic_ = wanted;
}

void finish_all_work() noexcept {
  for (Device* device : devices) {
    if (device != nullptr) warn_on_failure([&] { device->synchronize(); });
  }
}

}  // namespace npu
