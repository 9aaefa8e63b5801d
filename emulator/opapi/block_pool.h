// A pool of fixed-size memory blocks, for handles and executors.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <new>
#include <vector>

namespace emu {

// Blocks are typically allocated on one thread and freed on another. Each thread caches some, and
// exchanges them with a shared list in batches, so the lock is rarely taken. Blocks never return to
// the heap, so a stale handle can still be read and recognised.
template <size_t kBytes>
class BlockPool {
 public:
  static void* allocate() {
    ThreadCache& cache = thread_cache();
    if (cache.count == 0) [[unlikely]] {
      cache.refill();
    }
    return cache.blocks[--cache.count];
  }

  static void deallocate(void* block) noexcept {
    ThreadCache& cache = thread_cache();
    if (cache.count == cache.blocks.size()) [[unlikely]] {
      cache.spill(kBatch);
    }
    cache.blocks[cache.count++] = block;
  }

 private:
  static constexpr size_t kBatch = 128;
  static constexpr size_t kStride = (kBytes + 63) / 64 * 64;

  struct SharedList {
    std::mutex mutex;
    std::vector<void*> blocks;
    size_t allocated = 0;
  };

  struct ThreadCache {
    std::array<void*, 2 * kBatch> blocks;
    size_t count;

    [[gnu::noinline]] void refill() {
      flush_at_thread_exit();
      SharedList& shared = shared_list();
      const std::lock_guard lock(shared.mutex);
      if (shared.blocks.empty()) {
        shared.allocated += kBatch;
        if (shared.blocks.capacity() < shared.allocated)
          shared.blocks.reserve(2 * shared.allocated);
        auto* slab = static_cast<char*>(operator new(kBatch * kStride, std::align_val_t{64}));
        for (size_t i = 0; i < kBatch; ++i) shared.blocks.push_back(slab + i * kStride);
      }
      for (; count < kBatch && !shared.blocks.empty(); shared.blocks.pop_back()) {
        blocks[count++] = shared.blocks.back();
      }
    }

    [[gnu::noinline]] void spill(size_t keep) noexcept {
      SharedList& shared = shared_list();
      const std::lock_guard lock(shared.mutex);
      while (count > keep) shared.blocks.push_back(blocks[--count]);  // never reallocates
    }
  };

  // Returns the thread's blocks when it exits. A destructor on ThreadCache itself would add an
  // initialization check to every access.
  static void flush_at_thread_exit() {
    struct Flusher {
      ~Flusher() { thread_cache().spill(0); }
    };
    thread_local const Flusher flusher;
  }

  static SharedList& shared_list() {
    static SharedList& instance = *new SharedList;
    return instance;
  }

  static ThreadCache& thread_cache() {
    thread_local constinit ThreadCache instance{};
    return instance;
  }
};

}  // namespace emu
