// The table of reserved address ranges and of the memory that is mapped in them.
#include "emulator/runtime/memory/regions.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "emulator/runtime/error.h"
#include "emulator/runtime/memory/shared_page.h"

namespace emu::regions {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr size_t kAlignment = 2 << 20;

struct Region {
  char* allocation;  // Holds the aligned device addresses, followed by the shadow.
  size_t allocated;
  size_t bytes;
  char* shadow;
  bool is_alias = false;
  std::map<size_t, std::shared_ptr<const Physical>, std::greater<>> mapped{};  // Keyed by offset.
};

struct Table {
  std::shared_mutex mutex;
  std::map<const char*, Region, std::greater<>> regions;
  std::atomic<bool> used = false;
};

Table& table = *new Table;

// Returns the region that holds the address, and the address's offset in it.
std::pair<Region*, size_t> find(const void* address) {
  const auto* start = static_cast<const char*>(address);
  const auto found = table.regions.lower_bound(start);
  if (found == table.regions.end() || start >= found->first + found->second.bytes) return {};
  return {&found->second, start - found->first};
}

void* checked(void* mapping, size_t bytes) {
  if (mapping != MAP_FAILED) return mapping;
  fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "the emulator cannot map ", bytes,
       " bytes of address space: ", std::strerror(errno));
}

void map_at(void* address, size_t bytes, int protection, int flags, int file = -1,
            uint64_t offset = 0) {
  checked(mmap(address, bytes, protection, flags | MAP_FIXED, file, static_cast<off_t>(offset)),
          bytes);
  madvise(address, bytes, MADV_DONTDUMP);
  if (file >= 0) madvise(address, bytes, MADV_DONTFORK);
}

}  // namespace

void* reserve(size_t bytes) {
  const size_t rounded = (std::min(bytes, SIZE_MAX / 4) + kAlignment - 1) / kAlignment * kAlignment;
  const size_t allocated = 2 * rounded + kAlignment;
  auto* allocation =
      static_cast<char*>(checked(mmap(nullptr, allocated, PROT_NONE, kAnonymous, -1, 0), bytes));
  madvise(allocation, allocated, MADV_DONTDUMP);
  char* start = allocation + -reinterpret_cast<uintptr_t>(allocation) % kAlignment;
  const std::unique_lock lock(table.mutex);
  table.regions.emplace(start, Region{allocation, allocated, rounded, start + rounded});
  table.used = true;
  return start;
}

void release(void* address) {
  const std::unique_lock lock(table.mutex);
  const auto [region, offset] = find(address);
  if (region == nullptr || offset != 0)
    fail(ACL_ERROR_RT_PARAM_INVALID, address, " is not the start of a reservation");
  if (!region->mapped.empty())
    fail(ACL_ERROR_RT_PARAM_INVALID, "memory is still mapped in the reservation at ", address);
  munmap(region->allocation, region->allocated);
  table.regions.erase(static_cast<const char*>(address));
}

void map(void* address, std::shared_ptr<const Physical> memory) {
  const Backing& backing = memory->backing;
  const std::unique_lock lock(table.mutex);
  const auto [region, offset] = find(address);
  if (region == nullptr || offset % kAlignment != 0 || backing.bytes > region->bytes - offset) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "the ", backing.bytes, " bytes at ", address,
         " do not lie in a reservation, at a multiple of 2 MiB");
  }
  const auto before = region->mapped.lower_bound(offset + backing.bytes - 1);
  if (before != region->mapped.end() && before->first + before->second->backing.bytes > offset)
    fail(ACL_ERROR_RT_PARAM_INVALID, "memory is already mapped at ", address);
  if (!region->mapped.empty()) {
    const Physical& other = *region->mapped.begin()->second;
    if (other.device != memory->device ||
        (other.backing.process == getpid()) != (backing.process == getpid())) {
      fail(ACL_ERROR_RT_PARAM_INVALID,
           "a reservation cannot mix two devices, or local with imported memory");
    }
  }

  const auto close_file = [](const int* file) { close(*file); };
  const int file = open_file_of(backing.process, backing.file);
  const std::unique_ptr<const int, decltype(close_file)> closer(&file);
  map_at(memory->device != nullptr ? region->shadow + offset : address, backing.bytes,
         PROT_READ | PROT_WRITE, MAP_SHARED, file, backing.offset);
  region->mapped.emplace(offset, std::move(memory));
}

void unmap(void* address) {
  std::shared_ptr<const Physical> memory;  // Destroyed after the lock is released.
  const std::unique_lock lock(table.mutex);
  const auto [region, offset] = find(address);
  if (region == nullptr || !region->mapped.contains(offset))
    fail(ACL_ERROR_RT_PARAM_INVALID, "no memory was mapped at ", address);
  memory = std::move(region->mapped.extract(offset).mapped());
  if (region->is_alias) return;
  if (memory->device == nullptr)
    return map_at(address, memory->backing.bytes, PROT_NONE, kAnonymous);
  // A kernel that is still running must read garbage instead of crashing the process.
  map_at(region->shadow + offset, memory->backing.bytes, PROT_READ | PROT_WRITE, kAnonymous);
}

void* alias(Device& device, void* host, size_t bytes) {
  void* address = reserve(bytes);
  const std::unique_lock lock(table.mutex);
  Region& region = *find(address).first;
  region.shadow = static_cast<char*>(host);
  region.is_alias = true;
  region.mapped.emplace(0, std::make_shared<Physical>(Physical{&device, {.bytes = bytes}}));
  return address;
}

Device* owner(const void* address) {
  if (!table.used) return nullptr;
  const std::shared_lock lock(table.mutex);
  const Region* region = find(address).first;
  if (region == nullptr) return nullptr;
  if (region->mapped.empty()) fail(ACL_ERROR_RT_PARAM_INVALID, "no memory is mapped at ", address);
  return region->mapped.begin()->second->device;
}

char* translate(const Device* device, const void* address, size_t bytes) {
  if (!table.used) return nullptr;
  const std::shared_lock lock(table.mutex);
  const auto [region, offset] = find(address);
  if (region == nullptr) return nullptr;
  // Walk the mappings from the end of the range to its start.
  size_t uncovered_end = offset + std::max<size_t>(bytes, 1);
  for (auto mapping = region->mapped.lower_bound(uncovered_end - 1); uncovered_end > offset;
       ++mapping) {
    if (mapping == region->mapped.end() || mapping->second->device != device ||
        mapping->first + mapping->second->backing.bytes < uncovered_end) {
      return nullptr;
    }
    uncovered_end = mapping->first;
  }
  return device != nullptr ? region->shadow + offset
                           : static_cast<char*>(const_cast<void*>(address));
}

std::vector<Extent> extents(const void* address, size_t bytes) {
  std::vector<Extent> found;
  const std::shared_lock lock(table.mutex);
  const auto [region, offset] = find(address);
  if (region == nullptr) return found;
  for (auto mapping = region->mapped.upper_bound(offset + bytes); mapping != region->mapped.end();
       ++mapping) {
    const Backing& backing = mapping->second->backing;
    const size_t first = std::max(offset, mapping->first);
    const size_t end = std::min(offset + bytes, mapping->first + backing.bytes);
    if (end <= first) break;
    if (backing.process == getpid())
      found.push_back({region->shadow + first, backing.file,
                       backing.offset + first - mapping->first, end - first});
  }
  return found;
}

}  // namespace emu::regions
