#pragma once

#include <thread>

#include "csrc/memory/pending_frees.h"
#include "csrc/memory/reserved_memory.h"

namespace npu {

// The cached memory of one device. See Note [Block reuse].
//
// Note [Releasing memory]
// Unlike CUDA's, CANN's free does not wait for the work that uses the memory. So frees are
// numbered, and a release waits for the device, without the lock, and then takes only the blocks
// that were freed before it began to wait.
class DeviceCache {
 public:
  // Throws c10::OutOfMemoryError.
  Block* allocate(size_t bytes, Stream stream);
  void free(Block* block);
  void record_stream(Block* block, Stream stream);
  void erase_stream(Block* block, Stream stream);

  // Keeps the block from reuse, even after it is freed. `inspect` runs under the lock.
  void hold(Block* block, c10::function_ref<void(Segment&)> inspect);
  void let_go(Block* block);

  // Of every pool that can shrink, or only of the given private one.
  void release_cached(c10::MempoolId_t only = {}, bool keep_pages = false);

  // The first user makes the pool, with these options.
  void retain_pool(c10::MempoolId_t id, PoolOptions options = {});
  void release_pool(c10::MempoolId_t id);
  int pool_users(c10::MempoolId_t id);
  // Sends this thread's allocations to the pool. Such routes nest, and come before a capture's.
  void begin_route(c10::MempoolId_t id);
  void end_route(c10::MempoolId_t id);

  bool was_used();
  void replace_allocator(std::shared_ptr<const CustomAllocator> allocator);

  compat::DeviceStats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();
  double fraction();
  void set_fraction(double fraction);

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
  Block* take_from_lender(const Request& request);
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
  Device* device_ = nullptr;  // from the first allocation on
  uint64_t frees_ = 0;
  compat::DeviceStats stats_;
  MemoryHistory history_;
  ReservedMemory reserved_{stats_, history_};
  PendingFrees pending_;
  MemoryPool ordinary_;
  std::map<c10::MempoolId_t, MemoryPool> private_pools_;
  std::vector<std::pair<std::thread::id, MemoryPool*>> routes_;
};

// Checks the index, and makes no context.
DeviceCache& device_cache(DeviceIndex device);
DeviceCache& cache_of(const Block* block);

}  // namespace npu
