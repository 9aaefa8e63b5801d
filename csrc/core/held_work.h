// Note [Held work]
// Lazy fusion holds operators back, in the hope that more will join them. Whatever else is about to
// use a stream, or to wait for one, first calls launch_held_work(), so no order can be observed but
// that of the calls. Holding takes no lock of the allocator's, and allocates nothing on the device.
#pragma once

#include <atomic>
#include <cstddef>

namespace npu {

class HeldWork {
 public:
  virtual void launch() = 0;
  // Nobody can read results in this memory any more.
  virtual void forget(const void* address, size_t bytes) = 0;

 protected:
  ~HeldWork() = default;
};

// Null while nothing is held.
[[gnu::visibility("default")]] inline std::atomic<HeldWork*> held_work = nullptr;

inline void launch_held_work() {
  if (HeldWork* work = held_work.load(std::memory_order_acquire)) [[unlikely]] {
    work->launch();
  }
}

}  // namespace npu
