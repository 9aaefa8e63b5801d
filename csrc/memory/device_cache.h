// The caching allocator's state and policy for one device.
#pragma once

#include <thread>

#include "csrc/memory/pending_frees.h"
#include "csrc/memory/reserved_memory.h"

namespace npu {

// The cached memory of one device. See Note [Block reuse].
//
// Note [Releasing memory]
// Unlike cudaFree, aclrtFree does not wait for the work that uses the memory. So frees are
// numbered. A release waits for the device without the lock, and then releases only the blocks that
// were freed before the wait began.
class DeviceCache {
 public:
  // Throws c10::OutOfMemoryError.
  Block* allocate(size_t bytes, Stream stream);
  void free(Block* block);
  void record_stream(Block* block, Stream stream);
  void erase_stream(Block* block, Stream stream);

  // Prevents the block's reuse until release_hold(), even if it is freed. `inspect` runs under the
  // lock.
  void hold(Block* block, c10::function_ref<void(Segment&)> inspect);
  void release_hold(Block* block);

  // Releases the free blocks of every pool that can shrink, or only of the given private pool.
  void release_cached(c10::MempoolId_t only = {}, bool keep_pages = false);

  // The first user creates the pool, with these options.
  void retain_pool(c10::MempoolId_t id, PoolOptions options = {});
  void release_pool(c10::MempoolId_t id);
  int pool_users(c10::MempoolId_t id);
  // Routes this thread's allocations to the pool. Routes nest, and take precedence over a capture's
  // pool.
  void begin_allocate_to_pool(c10::MempoolId_t id);
  void end_allocate_to_pool(c10::MempoolId_t id);

  bool was_used();
  void replace_allocator(std::shared_ptr<const CustomAllocator> allocator);

  compat::DeviceStats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();
  double fraction();
  void set_fraction(double fraction);
  // Lifts the limit on memory if the runtime can, and returns whether it is lifted. If the
  // out-of-memory hook calls this, the allocation that failed is tried again.
  bool overcommit();
  bool is_overcommitted();

  void configure_history(const HistoryOptions& options, bool clear);
  MemorySnapshot snapshot(c10::MempoolId_t only = {});

 private:
  using Lock = ReservedMemory::Lock;
  using Request = ReservedMemory::Request;

  MemoryPool& private_pool(c10::MempoolId_t id);
  MemoryPool& pool_for(Stream stream, const AllocatorSettings& settings);
  BlockPool& block_pool_in(MemoryPool& pool, size_t size, Stream stream,
                           const AllocatorSettings& settings);
  void for_each_pool(c10::function_ref<void(MemoryPool&)> visit);

  Block* take_cached(const Request& request);
  Block* take_fresh(const Request& request, Lock& lock);
  Block* take_after_miss(const Request& request, Lock& lock);
  Block* take_from_use_on_oom_pools(const Request& request);
  void collect_garbage(const Request& request, Lock& lock);
  void release(Lock& lock, uint64_t freed_until, c10::MempoolId_t only = {},
               bool keep_pages = false);

  void drop_hold(Block* block);
  void retire(Block* block);
  void retire_completed();
  void report_to_profiler(const Block& block, int64_t sign) const;
  [[noreturn]] void throw_out_of_memory(const Request& request);
  void for_each_stat(void (c10::CachingAllocator::Stat::*reset)());

  std::mutex mutex_;
  Device* device_ = nullptr;  // set by the first allocation
  uint64_t frees_ = 0;
  compat::DeviceStats stats_;
  MemoryHistory history_;
  ReservedMemory reserved_{stats_, history_};
  PendingFrees pending_;
  MemoryPool ordinary_;
  std::map<c10::MempoolId_t, MemoryPool> private_pools_;
  std::vector<std::pair<std::thread::id, MemoryPool*>> routes_;
};

// Checks the index, and creates no context.
DeviceCache& device_cache(DeviceIndex device);
DeviceCache& cache_of(const Block* block);

}  // namespace npu
