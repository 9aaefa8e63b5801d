#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "emulator/runtime/memory/regions.h"

namespace emu {

// Rounds up. Throws if the chip has no such pages.
uint64_t in_gigabyte_pages(uint64_t bytes);

// The memory of one device.
//
// Note [Device addresses]
// Callers get addresses from a range that is mapped with no access, so the host faults when it
// reads one. The bytes lie at the same offset of a second range, which maps a memory file: pages
// are committed when they are first touched and given back when their allocation is freed.
class DeviceMemory {
 public:
  DeviceMemory(const Device& device, int physical_id, uint64_t capacity);

  void* allocate(size_t bytes);
  void free(void* address);

  // Memory with no address, for regions.h to map.
  Backing allocate_backing(size_t bytes);
  void free_backing(const Backing& backing);
  // Throws unless the range lies within one allocation.
  Backing backing_of(const void* address, size_t bytes) const;

  uint64_t capacity() const { return capacity_; }
  uint64_t used() const { return usage_->bytes; }
  bool owns(const void* address) const { return offset_of(address) < span_; }

  // Null unless the range lies within one allocation, which takes no lock, or is mapped to the
  // device in a region.
  char* translate(const void* address, size_t bytes) const;

  // The whole pages of a valid range that take none of the host's memory, and so read as zeros.
  std::vector<Extent> uncommitted(const void* address, size_t bytes) const;
  // Zeroes a valid range and leaves those pages as they are. Does nothing, and returns false, if it
  // has none.
  bool zero_sparsely(const void* address, size_t bytes) const;

  // Note [Kernels off]
  // Most memory is then never written and must read as zeros without being committed, although
  // the caller's allocator reuses it. So pages that hold data are marked, and a skipped write
  // clears only those.
  void mark_written(const void* address, size_t bytes);
  void clear(const void* address, size_t bytes);
  void read_sparsely(char* destination, const void* address, size_t bytes) const;

 private:
  // The start of the memory file, where npu-smi reads it through /proc.
  struct Usage {
    uint64_t format_version;
    uint64_t process;
    std::atomic<uint64_t> bytes;
  };

  static constexpr uint64_t kPage = 4096;
  static constexpr uint64_t kGranule = 65536;  // allocations start at multiples of this

  uint64_t offset_of(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(addresses_);
  }
  uint64_t take_gap(size_t bytes);
  void give_back(uint64_t offset, size_t bytes);
  void set_end(uint64_t offset, uint64_t length, uint64_t end);
  template <class Visit>
  void for_written_pieces(uint64_t offset, size_t bytes, const Visit& visit) const;

  const Device& device_;
  uint64_t capacity_;
  uint64_t span_;
  int file_;
  char* addresses_;
  char* bytes_;
  std::atomic<uint64_t>* ends_;     // for each granule, where its allocation ends; 0 if it is free
  std::atomic<uint64_t>* written_;  // a bit for each page

  std::mutex mutex_;
  Usage* usage_;
  std::map<uint64_t, uint64_t> allocations_;  // offset to size
  std::map<uint64_t, uint64_t> gaps_;         // offset to length
};

}  // namespace emu
