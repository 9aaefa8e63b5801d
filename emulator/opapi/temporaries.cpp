#include "emulator/opapi/temporaries.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <map>
#include <mutex>
#include <utility>

#include "emulator/runtime/running_task.h"

namespace emu {
namespace {

thread_local bool keeps = false;

// Hands out the lowest gap that fits, so that few of its pages are ever touched.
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

  // Null if there is no room.
  void* take(size_t bytes) {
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

  // Takes no lock for memory of others, which a forked child may free.
  bool give_back(void* address) {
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
  std::map<char*, char*> taken_;
};

// ATen's kernels and oneDNN take no allocator but the process's. This one stands in front of it,
// and passes on all that is not a kernel's.
class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    constexpr size_t kLeastBytes = size_t{128} << 10;
    if (bytes < kLeastBytes || !keeps) return ordinary_->allocate(bytes);
    if (!npuEmuAdmitTemporary(bytes)) throw std::bad_alloc();
    void* address = arena_.take(bytes);
    if (address == nullptr) return ordinary_->allocate(bytes);
    return {address, address, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    ordinary_->copy_data(target, source, bytes);
  }

 private:
  static void release(void* address);

  Arena arena_;
  c10::Allocator* ordinary_ = c10::GetCPUAllocator();
};

// Never destroyed, since tensors may be freed until the process ends.
Allocator* const allocator = [] {
  auto* made = new Allocator();
  c10::SetCPUAllocator(made);
  return made;
}();

void Allocator::release(void* address) {
  if (!allocator->arena_.give_back(address)) allocator->ordinary_->raw_deallocate(address);
}

}  // namespace

KeptTemporaries::KeptTemporaries() : previous_(std::exchange(keeps, true)) {}

KeptTemporaries::~KeptTemporaries() { keeps = previous_; }

}  // namespace emu
