// Implements c10::DeviceAllocator on top of the per-device caches.
#include "csrc/memory/allocator.h"

#include <c10/util/ScopeExit.h>

#include "csrc/compat/device_allocator.h"
#include "csrc/core/errors.h"
#include "csrc/core/hooks.h"
#include "csrc/memory/device_cache.h"
#include "csrc/memory/ipc.h"

namespace npu {
namespace {

Block* allocate_block(size_t bytes, Stream stream) {
  const DeviceIndex device = stream.device().index();
  try {
    return device_cache(device).allocate(bytes, stream);
  } catch (const c10::OutOfMemoryError&) {
    if (collect_loans() > 0) return allocate_block(bytes, stream);
    const bool was_overcommitted = device_cache(device).is_overcommitted();
    if (const auto* observer = hooks::out_of_memory.load())
      warn_on_failure([&] { (*observer)(device, bytes); });
    if (device_cache(device).is_overcommitted() == was_overcommitted) throw;
    return allocate_block(bytes, stream);
  }
}

void free_block(void* context) {
  if (!is_alive()) return;
  auto* block = static_cast<Block*>(context);
  notify_sanitizer(SanitizerEvent::kMemoryFreed, block);
  if (DeferredWork* work = hooks::deferred_work.load(std::memory_order_acquire)) [[unlikely]] {
    work->forget(block->address, block->size);
  }
  warn_on_failure([&] { cache_of(block).free(block); });
}

class CachingAllocator final : public compat::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override { return npu::allocate(bytes, Stream::current()); }

  bool is_simple_data_ptr(const c10::DataPtr& data) const override {
    return data.get_deleter() == free_block;
  }

  void copy_data(void* destination, const void* source, size_t bytes) const override {
    Stream::current().copy(destination, source, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE);
  }

  bool initialized() override { return is_initialized(); }

  void emptyCache(c10::MempoolId_t pool) override {
    if (!is_alive()) return;
    collect_loans();
    for (DeviceIndex device = 0; device < kMaxDevices; ++device) {
      if (Device::if_open(device) != nullptr) device_cache(device).release_cached(pool);
    }
  }

  // Ignores memory that this allocator does not own.
  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    const Stream user(stream);
    if (Block* block = block_of(data)) cache_of(block).record_stream(block, user);
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    return device_cache(device).stats();
  }
  void resetAccumulatedStats(DeviceIndex device) override {
    device_cache(device).reset_accumulated_stats();
  }
  void resetPeakStats(DeviceIndex device) override { device_cache(device).reset_peak_stats(); }

  std::pair<size_t, size_t> getMemoryInfo(DeviceIndex device) override {
    return Device::get(device).free_and_total_memory();
  }
};

auto& instance = *new CachingAllocator;
const c10::AllocatorRegisterer<kNpu> registration(&instance);

}  // namespace

c10::DeviceAllocator& allocator() { return instance; }

c10::DataPtr allocate(size_t bytes, Stream stream) {
  const c10::Device device(kNpu, stream.device().index());
  if (bytes == 0) return {nullptr, device};
  Block* block = allocate_block(bytes, stream);
  return {block->address, block, free_block, device};
}

Block* block_of(const c10::DataPtr& data) { return data.cast_context<Block>(free_block); }

void erase_stream(const c10::DataPtr& data, Stream stream) {
  if (Block* block = block_of(data)) cache_of(block).erase_stream(block, stream);
}

void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const Stream stream = Stream::current(storage.device().index());
  c10::DataPtr fresh = allocate(bytes, stream);
  if (storage.data() != nullptr && bytes > 0) {
    stream.copy(fresh.get(), storage.data(), std::min(bytes, storage.nbytes()),
                ACL_MEMCPY_DEVICE_TO_DEVICE);
    instance.recordStream(storage.data_ptr(), stream);
  }
  storage.set_data_ptr_noswap(std::move(fresh));
  storage.set_nbytes(bytes);
}

c10::DataPtr allocate_swapped(size_t bytes, Device& device) {
  constexpr size_t kPage = 4096;
  const c10::Device place(kNpu, device.index());
  if (bytes == 0) return {nullptr, place};
  const auto& register_memory = needed(cann::aclrtHostRegister);
  const size_t size = (bytes + 32 + kPage - 1) / kPage * kPage;
  device.bind();
  void* host = nullptr;
  call(cann::aclrtMallocHost, &host, size + kPage);
  auto undo = c10::make_scope_exit([&] { cann::aclrtFreeHost(host); });
  void* aligned = static_cast<char*>(host) + -reinterpret_cast<uintptr_t>(host) % kPage;
  void* address = nullptr;
  call(register_memory, aligned, size, ACL_HOST_REGISTER_MAPPED, &address);
  undo.release();
  const auto release = [=] {
    call(cann::aclrtHostUnregister, aligned);
    call(cann::aclrtFreeHost, host);
  };
  return c10::InefficientStdFunctionContext::makeDataPtr(
      address, [&device, release](void*) { device.release_when_idle(release); }, place);
}

}  // namespace npu
