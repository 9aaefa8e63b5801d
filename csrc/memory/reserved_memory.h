// The segments and pages that a device's cache has reserved.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "csrc/memory/memory_history.h"

namespace npu {

// Gets memory from CANN or from a custom allocator, and enforces the per-process limit. The caller
// holds the cache's lock.
class ReservedMemory {
 public:
  using Lock = std::unique_lock<std::mutex>;

  struct Request {
    BlockPool& pool;
    size_t size;
    const AllocatorSettings& settings;
    const Traceback& traceback;
    bool exact_size = false;  // do not round up the size of a new segment
  };

  ReservedMemory(compat::DeviceStats& stats, MemoryHistory& history)
      : stats_(stats), history_(history) {}

  // Returns a block of a new segment, or null if out of memory. May release the lock meanwhile.
  Block* take_from_new_segment(const Request& request, Lock& lock);
  // Maps the pages under a block of an expandable segment. Returns false if out of memory.
  bool map_pages(const Block& block, const Request& request);

  // Releases the memory of a free block that no stream uses any more. With `keep_pages`, its pages
  // are only unmapped, and kept for the next mapping.
  void release(Block* block, bool keep_pages = false);
  static size_t releasable_bytes(const Block& block);
  void free_spare_pages() { spare_pages_.clear(); }

  double fraction(const AllocatorSettings& settings) const {
    return chosen_fraction.value_or(settings.memory_fraction);
  }
  size_t limit(const Device& device, const AllocatorSettings& settings);
  bool has_room_for(size_t bytes, const Request& request);

  std::optional<double> chosen_fraction;
  size_t overcommit_bytes = 0;  // unless 0, this replaces the capacity and the fraction

 private:
  size_t total_bytes(const Device& device);
  void* allocate(const Request& request, size_t bytes, Lock& lock);
  Segment reserve_addresses(const Request& request);
  void unmap_pages(const Block& block, bool keep_pages);
  void count(const BlockPool& pool, size_t bytes, bool added);

  compat::DeviceStats& stats_;
  MemoryHistory& history_;
  size_t total_bytes_ = 0;
  std::multimap<size_t, std::shared_ptr<PhysicalPage>> spare_pages_;  // by size
};

}  // namespace npu
