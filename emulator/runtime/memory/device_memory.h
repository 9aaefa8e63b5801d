// The memory of one device.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

#include "emulator/runtime/memory/regions.h"

namespace emu {

// Rounds up to whole pages of 1 GiB. Throws if the chip has no such pages.
uint64_t in_gigabyte_pages(uint64_t bytes);

// Note [Device addresses]
// Callers get addresses from a range that is mapped with no access, so a read from the host
// crashes. The data lies at the same offset in a second range, the shadow, which maps a memory
// file. Pages are committed when they are first touched, and released when their allocation is
// freed.
class DeviceMemory {
 public:
  DeviceMemory(const Device& device, int physical_id, uint64_t capacity);

  void* allocate(size_t bytes);
  void free(void* address);

  // Allocates memory without an address, which regions::map() can map later.
  Backing allocate_backing(size_t bytes);
  void free_backing(const Backing& backing);
  // Throws unless the range lies within one allocation.
  Backing backing_of(const void* address, size_t bytes) const;

  uint64_t capacity() const { return capacity_; }
  uint64_t used() const { return usage_->bytes; }
  bool owns(const void* address) const { return offset_of(address) < span_; }

  // Returns the host address of a range that lies within one allocation, or within a region's
  // mapping for this device, and otherwise null. The first case takes no lock.
  char* translate(const void* address, size_t bytes) const;

  // Returns the whole pages of a valid range that use no host memory, and therefore read as zeros.
  std::vector<Extent> uncommitted(const void* address, size_t bytes) const;
  // Zeroes a valid range without committing those pages. If it has none, this does nothing and
  // returns false.
  bool zero_sparsely(const void* address, size_t bytes) const;

  // Note [Kernels off]
  // With kernels off, most memory is never written. It must read as zeros without being committed,
  // even though the caller's allocator reuses it. So the pages that hold data are marked, and a
  // skipped write clears only those.
  void mark_written(const void* address, size_t bytes);
  void clear(const void* address, size_t bytes);
  void read_sparsely(char* destination, const void* address, size_t bytes) const;

 private:
  // This record is at the start of the memory file, where npu-smi reads it through /proc.
  struct Usage {
    uint64_t format_version;
    uint64_t process;
    std::atomic<uint64_t> bytes;
  };

  static constexpr uint64_t kPage = 4096;
  static constexpr uint64_t kGranule = 65536;  // Allocations start at multiples of this.

  uint64_t offset_of(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(addresses_);
  }
  uint64_t allocate_range(size_t bytes);
  void release_range(uint64_t offset, size_t bytes);
  void set_end(uint64_t offset, uint64_t length, uint64_t end);
  template <class Visit>
  void for_each_written_range(uint64_t offset, size_t bytes, const Visit& visit) const;

  const Device& device_;
  uint64_t capacity_;
  uint64_t span_;
  int file_;
  char* addresses_;
  char* bytes_;
  std::atomic<uint64_t>* ends_;  // For each granule, the end of its allocation, or 0 if it is free.
  std::atomic<uint64_t>* written_;  // One bit for each page.

  std::mutex mutex_;
  Usage* usage_;
  std::map<uint64_t, uint64_t> allocations_;  // Maps an offset to a size.
  std::map<uint64_t, uint64_t> free_ranges_;  // Maps an offset to a length.
};

}  // namespace emu
