// The arena for kernels' temporaries, and the check that they fit in the host's memory.
#include "emulator/opapi/temporaries.h"

#include <c10/core/impl/alloc_cpu.h>
#include <sys/mman.h>
#include <torch/csrc/profiler/orchestration/observer.h>

#include <map>
#include <mutex>
#include <utility>

#include "emulator/runtime/running_task.h"

namespace emu {
namespace {

// Smaller blocks are left to malloc, which reuses them well, and are not checked.
constexpr size_t kLargeTemporaryBytes = size_t{128} << 10;

// Allocates first-fit from the lowest address, so that few of its pages are ever touched.
class Arena {
 public:
  Arena() {
    void* start = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return;
    start_ = static_cast<char*>(start);
    end_ = start_ + kBytes;
    madvise(start, kBytes, MADV_DONTDUMP);
  }

  // Returns null if there is no room.
  void* allocate(size_t bytes) {
    if (start_ == nullptr || bytes > kBytes) return nullptr;
    const auto span = static_cast<ptrdiff_t>((bytes + kAlignment - 1) / kAlignment * kAlignment);
    const std::scoped_lock lock(mutex_);
    char* place = start_;
    for (const auto& [first, last] : taken_) {
      if (first - place >= span) break;
      place = last;
    }
    if (end_ - place < span) return nullptr;
    taken_.emplace(place, place + span);
    return place;
  }

  // Returns false if the address is not in the arena.
  bool release(void* address) {
    if (std::less<>()(address, start_) || !std::less<>()(address, end_)) return false;
    const std::scoped_lock lock(mutex_);
    taken_.erase(static_cast<char*>(address));
    return true;
  }

 private:
  static constexpr size_t kBytes = size_t{256} << 20;
  static constexpr size_t kAlignment = 64;

  char* start_ = nullptr;
  char* end_ = nullptr;
  std::mutex mutex_;
  std::map<char*, char*> taken_;  // Maps each allocated block's start to its end.
};

// Never destroyed, because tensors may be freed until the process ends.
Arena& arena = *new Arena;

class ArenaAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* address = nullptr;
    // The other threads of a parallel loop have no running task that could fail.
    if (bytes >= kLargeTemporaryBytes && npuEmuRunningStream() != nullptr) {
      if (!npuEmuAdmitTemporary(bytes)) throw std::bad_alloc();
      address = arena.allocate(bytes);
    }
    if (address == nullptr) address = c10::alloc_cpu(bytes);
    return {address, address, release, c10::kCPU};
  }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

 private:
  static void release(void* address) {
    if (!arena.release(address)) c10::free_cpu(address);
  }
};

[[gnu::constructor]] void use_arena() {
  temporary_allocator = []() -> c10::Allocator* {
    static auto* const allocator = new ArenaAllocator;
    return allocator;
  };
}

namespace profiler = torch::profiler::impl;

// Torch's CPU allocator reports each block to the calling thread's profiler state before any of
// its pages is touched. This state profiles nothing else, so torch sees the profiler as disabled.
class AllocationObserver final : public profiler::ProfilerStateBase {
 public:
  AllocationObserver()
      : ProfilerStateBase(profiler::ProfilerConfig(profiler::ProfilerState::Disabled)) {}

  profiler::ActiveProfilerType profilerType() override {
    return profiler::ActiveProfilerType::NONE;
  }
  bool memoryProfilingEnabled() const override { return true; }

  // The size is negative for a block that is being freed.
  void reportMemoryUsage(void* address, int64_t bytes, size_t /*allocated*/, size_t /*reserved*/,
                         c10::Device device) override {
    if (!device.is_cpu() || std::cmp_less(bytes, kLargeTemporaryBytes) ||
        npuEmuAdmitTemporary(bytes))
      return;
    c10::GetDefaultCPUAllocator()->raw_deallocate(address);  // No tensor owns the block yet.
    throw std::bad_alloc();
  }

  // The allocator is about to throw. Checking the size lets the task report the host's limit.
  void reportOutOfMemory(int64_t bytes, size_t /*allocated*/, size_t /*reserved*/,
                         c10::Device /*device*/) override {
    npuEmuAdmitTemporary(bytes);
  }
};

const auto& allocation_observer = *new std::shared_ptr(std::make_shared<AllocationObserver>());

}  // namespace

AllocationWatch::AllocationWatch()
    : guard_(c10::DebugInfoKind::PROFILER_STATE, allocation_observer) {}

}  // namespace emu
