#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "csrc/memory/memory_history.h"

namespace npu {

// The memory that one device's cache has from CANN or from custom allocators, and its limit. Under
// the cache's lock.
class ReservedMemory {
 public:
  using Lock = std::unique_lock<std::mutex>;

  struct Request {
    BlockPool& pool;
    size_t size;
    const AllocatorSettings& settings;
    const Traceback& traceback;
    bool exactly = false;  // with no room to spare in a new segment
  };

  ReservedMemory(compat::DeviceStats& stats, MemoryHistory& history)
      : stats_(stats), history_(history) {}

  // A block of a new segment, or null if there is no memory. May release the lock meanwhile.
  Block* take_from_new_segment(const Request& request, Lock& lock);
  // For a block of an expandable segment. False if there is no memory.
  bool map_pages(const Block& block, const Request& request);

  // Of a free block that no stream uses any more. With `keep_pages` they are only unmapped, and
  // wait for the next mapping.
  void release(Block* block, bool keep_pages = false);
  static size_t releasable_bytes(const Block& block);
  void free_spare_pages() { spare_pages_.clear(); }

  double fraction(const AllocatorSettings& settings) const {
    return chosen_fraction.value_or(settings.memory_fraction);
  }
  size_t limit(const Device& device, const AllocatorSettings& settings);
  bool has_room_for(size_t bytes, const Request& request);

  std::optional<double> chosen_fraction;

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
