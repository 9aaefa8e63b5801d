// Implements PyTorch's caching host allocator for the NPU.
#include "csrc/memory/pinned_memory.h"

#include "csrc/compat/host_cache.h"
#include "csrc/core/errors.h"
#include "csrc/memory/allocator_settings.h"
#include "csrc/memory/host_source.h"
#include "csrc/stream/event.h"

namespace npu {
namespace {

using HostBlock = at::HostBlock<Stream>;

// An event cannot be recorded or queried during a capture, so it may be recorded later.
struct Marker {
  bool is_passed() {
    if (stream.device().is_capturing() || stream.is_recording_graph()) return false;
    if (!event) event.emplace(Event::Kind::kUntraced).record(stream);
    return event->is_complete();
  }

  Stream stream;
  std::optional<Event> event;
};

struct PinnedCache final : compat::HostCache<Stream, Marker> {
  void copy_data(void* destination, const void* source, size_t bytes) const override {
    std::memcpy(destination, source, bytes);
  }

  void empty_cache() override {
    if (!is_initialized()) return;
    CachingHostAllocatorImpl::empty_cache();
    host_source::trim();
  }

 private:
  bool pinned_use_background_threads() override {
    return allocator_settings().pinned_background_thread;
  }
  size_t pinned_max_round_threshold() const override {
    return allocator_settings().pinned_largest_rounded;
  }
  // The expandable segment is its own cache.
  size_t pinned_max_cached_size() const override {
    const AllocatorSettings& settings = allocator_settings();
    return settings.pinned_expandable ? 0 : settings.pinned_largest_cached;
  }

  void allocate_host_memory(size_t bytes, void** address) override {
    Device::get(-1).bind();
    timed(stats_.host_alloc_time, [&] { *address = host_source::allocate(bytes); });
  }

  void free_block(HostBlock* block) override {
    timed(stats_.host_free_time, [&] { host_source::free(block->ptr_); });
  }

  void timed(at::DurationStat& total, const auto& action) {
    const auto start = std::chrono::steady_clock::now();
    action();
    const std::lock_guard lock(stats_.timing_mutex_);
    total.increase((std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1));
  }

  void record_stream(std::optional<std::vector<Marker>>& markers, Stream stream) override {
    if (markers) markers->emplace_back(Marker{stream}).is_passed();
  }

  bool query_event(Marker& marker) override { return is_alive() && marker.is_passed(); }
  Stream get_current_stream() const override { return Stream::current(); }
  bool stream_is_capturing(Stream stream) const override { return stream.capture() != nullptr; }
};

void free_pinned(void* context);

struct PinnedAllocator final : at::CachingHostAllocatorInterface<PinnedCache, free_pinned> {
  at::DataPtr allocate(size_t bytes) override {
    initialize();  // a forked child must not get a block from the cache either
    return CachingHostAllocatorInterface::allocate(bytes);
  }
};

auto& pinned_instance = *new PinnedAllocator;
const at::HostAllocatorRegistry<kNpu> pinned_registration(&pinned_instance);

void free_pinned(void* context) {
  if (is_alive()) warn_on_failure([&] { pinned_instance.free(context); });
}

}  // namespace

at::HostAllocator& pinned_allocator() { return pinned_instance; }

bool is_pinned(const void* address) {
  return is_alive() && host_source::start_of(address) != nullptr;
}

void record_pinned_use(const void* address, c10::Stream stream) {
  pinned_instance.record_event(host_source::start_of(address), nullptr, stream);
}

void begin_pinned_pool(c10::MempoolId_t pool, std::function<bool(c10::Stream)> is_captured) {
  pinned_instance.impl_->begin_allocate_to_pool(pool, std::move(is_captured));
}

void end_pinned_pool(c10::MempoolId_t pool) { pinned_instance.impl_->end_allocate_to_pool(pool); }

void release_pinned_pool(c10::MempoolId_t pool) { pinned_instance.impl_->release_pool(pool); }

}  // namespace npu
