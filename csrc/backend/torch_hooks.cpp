// The two interfaces through which PyTorch drives a device: the device guard and the PrivateUse1
// hooks.
#include "csrc/backend/torch_hooks.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "csrc/backend/autograd_threads.h"
#include "csrc/backend/generator.h"
#include "csrc/compat/device_guard.h"
#include "csrc/core/errors.h"
#include "csrc/memory/allocator.h"
#include "csrc/memory/pinned_memory.h"

namespace npu {
namespace {

// A c10::Event gets its backend event only when it is recorded, so attach_event passes it here.
thread_local const Event* event_to_adopt = nullptr;

DeviceIndex checked_index(c10::Device device) {
  const DeviceIndex index = device.has_index() ? device.index() : current_device();
  check_device_index(index);
  return index;
}

c10::Stream stream_with_id(DeviceIndex device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, {kNpu, device}, id);
}

struct Guard final : compat::DeviceGuardInterface {
  c10::DeviceType type() const override { return kNpu; }
  DeviceIndex deviceCount() const noexcept override { return device_count_or_zero(); }
  c10::Device getDevice() const override { return {kNpu, current_device()}; }

  void setDevice(c10::Device device) const override {
    if (device.has_index()) set_current_device(device.index());
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    warn_on_failure([&] { setDevice(device); });
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }

  c10::DeviceCapability getDeviceCapability(c10::Device /*device*/) const override {
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits = 0;
#define ACL_DTYPE(acl, torch, bytes, name) \
  capability.capability_data.supported_scalar_types.has_##torch = 1;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
    auto& types = capability.capability_data.supported_scalar_types;
    types.has_Bits8 = types.has_Bits4x2 = types.has_Bits2x4 = types.has_Bits1x8 = 0;
    types.has_BFloat16 = chip().has_bfloat16;
    types.has_Float8_e5m2 = types.has_Float8_e4m3fn = types.has_Float8_e8m0fnu = chip().is_950;
    return capability;
  }

  c10::Stream getStream(c10::Device device) const override {
    const DeviceIndex index = checked_index(device);
    return stream_with_id(index, current_stream_id(index));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return stream_with_id(checked_index(device), 0);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool high_priority) const override {
    Device& open = Device::get(device.index());
    return stream_with_id(open.index(),
                          open.next_pool_stream(high_priority ? Device::Pool::kHighPriority
                                                              : Device::Pool::kOrdinary));
  }
  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return getStreamFromGlobalPool(device, priority < 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream previous = getStream(stream.device());
    set_current_stream(stream);
    note_autograd_thread(stream.device_index());  // Autograd comes here before each node.
    return previous;
  }

  void* getStreamNativeHandle(c10::Stream stream) const override { return native_handle(stream); }

  bool queryStream(const c10::Stream& stream) const override { return Stream(stream).is_idle(); }
  bool isStreamCapturing(const c10::Stream& stream) const override { return is_capturing(stream); }
  void synchronizeStream(const c10::Stream& stream) const override { Stream(stream).synchronize(); }
  void synchronizeDevice(const DeviceIndex index) const override {
    Device::get(index).synchronize();
  }

  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    allocator().recordStream(data, stream);
  }

  void record(void** event, const c10::Stream& stream, const DeviceIndex /*device*/,
              const c10::EventFlag flag) const override {
    if (event_to_adopt != nullptr)
      return void(*event = new Event(*std::exchange(event_to_adopt, nullptr)));
    const bool timed = flag == c10::EventFlag::BACKEND_DEFAULT;
    if (*event == nullptr) *event = new Event(timed ? Event::Kind::kTimed : Event::Kind::kPlain);
    static_cast<Event*>(*event)->record(Stream(stream));
  }
  void destroyEvent(void* event, const DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) static_cast<Event*>(event)->block(Stream(stream));
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || static_cast<Event*>(event)->query();
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) static_cast<Event*>(event)->synchronize();
  }
  double elapsedTime(void* start, void* end, const DeviceIndex /*device*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr,
                "Both events must be recorded before calculating elapsed time.");
    return static_cast<Event*>(start)->milliseconds_until(*static_cast<Event*>(end));
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count_or_zero() > 0; }
  void init() const override { initialize(); }
  bool hasPrimaryContext(DeviceIndex device) const override {
    return Device::if_open(device) != nullptr;
  }

  DeviceIndex deviceCount() const override { return device_count_or_zero(); }
  DeviceIndex getCurrentDevice() const override { return current_device(); }
  void setCurrentDevice(DeviceIndex device) const override { set_current_device(device); }
  DeviceIndex exchangeDevice(DeviceIndex device) const override {
    return Guard().exchangeDevice({kNpu, device}).index();
  }
  DeviceIndex maybeExchangeDevice(DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(DeviceIndex device) const override {
    return default_generator(device);
  }
  at::Generator getNewGenerator(DeviceIndex device) const override { return new_generator(device); }

  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

[[maybe_unused]] const bool hooks_registered =
    (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

}  // namespace

void attach_event(c10::Event& empty, const Event& content, DeviceIndex device) {
  TORCH_CHECK(empty.device_type() == kNpu && empty.eventId() == nullptr, "The event is in use");
  event_to_adopt = &content;
  empty.record(stream_with_id(device, 0));
}

Event& unwrap_event(const c10::Event& event) {
  TORCH_CHECK_VALUE(event.device_type() == kNpu && event.eventId() != nullptr,
                    "Expected an NPU event that has been recorded.");
  return *static_cast<Event*>(event.eventId());
}

}  // namespace npu
