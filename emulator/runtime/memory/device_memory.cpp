// Allocates device memory from a sparse memory file. See Note [Device addresses].
#include "emulator/runtime/memory/device_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "emulator/runtime/call.h"
#include "emulator/runtime/device.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/faults.h"
#include "emulator/runtime/settings.h"

namespace emu {
namespace {

// With kernels off, a device may be allowed this much memory, whatever capacity it reports.
constexpr uint64_t kOvercommitBytes = 1024 * kGiB;
constinit std::array<std::atomic<bool>, kMaxDevices> is_overcommitted{};

uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

[[noreturn]] void fail_to_reserve(uint64_t bytes) {
  fail(ACL_ERROR_RT_INTERNAL_ERROR, "the emulator cannot reserve ", bytes / kMiB,
       " MiB of address space for a device (", std::strerror(errno),
       "). Lower NPU_EMU_MEMORY, or lift the limits of `ulimit -v` and `ulimit -f`.");
}

template <class T>
T* map_pages(uint64_t bytes, int protection, int file = -1) {
  const int flags = MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  void* start = mmap(nullptr, bytes, protection, flags, file, 0);
  if (start == MAP_FAILED) fail_to_reserve(bytes);
  madvise(start, bytes, MADV_DONTDUMP);
  return static_cast<T*>(start);
}

int create_file(int physical_id, uint64_t bytes) {
  const int file = memfd_create(text("npu-emu-device-", physical_id).c_str(), MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, static_cast<off_t>(bytes)) != 0) fail_to_reserve(bytes);
  return file;
}

// Regions do not track their written pages, so this zeroes a range by freeing its whole pages.
void clear_without_committing(char* start, size_t bytes) {
  const auto page = static_cast<uint64_t>(getpagesize());
  const size_t head = std::min<size_t>(-reinterpret_cast<uintptr_t>(start) % page, bytes);
  size_t middle = (bytes - head) / page * page;
  if (middle > 0 && madvise(start + head, middle, MADV_REMOVE) != 0) middle = 0;
  std::memset(start, 0, head);
  std::memset(start + head + middle, 0, bytes - head - middle);
}

// Returns the length of the run of resident pages at `start`. For a long run, it returns only a
// first part.
uint64_t resident_bytes(char* start, uint64_t most) {
  const auto page = static_cast<uint64_t>(getpagesize());
  std::array<unsigned char, 4096> states{};
  const std::span pages(states.data(), std::min<uint64_t>(states.size(), most / page));
  if (mincore(start, pages.size() * page, pages.data()) != 0) return 0;
  return page *
         (std::ranges::find_if(pages, [](auto state) { return (state & 1) == 0; }) - pages.begin());
}

}  // namespace

uint64_t in_gigabyte_pages(uint64_t bytes) {
  const Chip& chip = settings().chip;
  if (chip.family != Family::kA2 && chip.family != Family::kA3)
    fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, chip.name, " has no pages of 1 GiB");
  return round_up(std::min(bytes, UINT64_MAX / 2), kGiB);
}

// The address range is larger than the capacity, so that fragmentation does not exhaust it first.
DeviceMemory::DeviceMemory(const Device& device, int physical_id, uint64_t capacity)
    : device_(device),
      capacity_(capacity),
      span_(round_up(2 * (settings().kernels ? capacity : kOvercommitBytes) + kGiB, kGranule)),
      file_(create_file(physical_id, span_)),
      addresses_(map_pages<char>(span_, PROT_NONE)),
      bytes_(map_pages<char>(span_, PROT_READ | PROT_WRITE, file_)),
      ends_(map_pages<std::atomic<uint64_t>>(span_ / kGranule * 8, PROT_READ | PROT_WRITE)),
      written_(map_pages<std::atomic<uint64_t>>(span_ / kPage / 8 + 8, PROT_READ | PROT_WRITE)),
      usage_(new (bytes_) Usage{1, static_cast<uint64_t>(getpid()), 0}),
      free_ranges_{{kGranule, span_ - kGranule}} {
  madvise(bytes_, span_, MADV_DONTFORK);
}

void* DeviceMemory::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const uint64_t offset = allocate_range(bytes);
  allocations_.emplace(offset, bytes);
  set_end(offset, round_up(bytes, kGranule), offset + bytes);
  return addresses_ + offset;
}

void DeviceMemory::free(void* address) {
  const std::lock_guard lock(mutex_);
  const auto allocation = allocations_.extract(offset_of(address));
  if (!allocation) fail(ACL_ERROR_RT_PARAM_INVALID, address, " is not the start of an allocation");
  set_end(allocation.key(), round_up(allocation.mapped(), kGranule), 0);
  release_range(allocation.key(), allocation.mapped());
}

Backing DeviceMemory::allocate_backing(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return {getpid(), file_, allocate_range(bytes), bytes};
}

void DeviceMemory::free_backing(const Backing& backing) {
  const std::lock_guard lock(mutex_);
  release_range(backing.offset, backing.bytes);
}

Backing DeviceMemory::backing_of(const void* address, size_t bytes) const {
  if (!owns(address) || translate(address, bytes) == nullptr) {
    fail(ACL_ERROR_RT_PARAM_INVALID, "the ", bytes, " bytes at ", address,
         " do not lie within one block from aclrtMalloc");
  }
  return {getpid(), file_, offset_of(address), bytes};
}

uint64_t DeviceMemory::allocate_range(size_t bytes) {
  count_allocation();
  const uint64_t length = round_up(bytes, kGranule);
  const auto gap =
      std::ranges::find_if(free_ranges_, [&](const auto& g) { return g.second >= length; });
  const uint64_t limit = is_overcommitted.at(device_.index()) ? kOvercommitBytes : capacity_;
  if (bytes > limit - used() || gap == free_ranges_.end()) {
    fail(ACL_ERROR_RT_MEMORY_ALLOCATION, "EL0004: cannot allocate ", bytes,
         " bytes: ", limit - used(), " of the device's ", limit, " are free");
  }
  const auto [offset, gap_length] = *gap;
  free_ranges_.erase(gap);
  if (gap_length > length) free_ranges_.emplace(offset + length, gap_length - length);
  usage_->bytes += bytes;
  return offset;
}

void DeviceMemory::release_range(uint64_t offset, size_t bytes) {
  uint64_t length = round_up(bytes, kGranule);
  usage_->bytes -= bytes;
  fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(length));

  if (const auto next = free_ranges_.extract(offset + length)) length += next.mapped();
  const auto previous = std::make_reverse_iterator(free_ranges_.lower_bound(offset));
  if (previous != free_ranges_.rend() && previous->first + previous->second == offset) {
    offset = previous->first;
    length += previous->second;
  }
  free_ranges_[offset] = length;
}

void DeviceMemory::set_end(uint64_t offset, uint64_t length, uint64_t end) {
  for (uint64_t granule = offset / kGranule; granule < (offset + length) / kGranule; ++granule) {
    ends_[granule].store(end, std::memory_order_relaxed);
  }
}

char* DeviceMemory::translate(const void* address, size_t bytes) const {
  const uint64_t offset = offset_of(address);
  if (offset >= span_) return regions::translate(&device_, address, bytes);
  const uint64_t end = ends_[offset / kGranule].load(std::memory_order_relaxed);
  return offset < end && bytes <= end - offset ? bytes_ + offset : nullptr;
}

std::vector<Extent> DeviceMemory::uncommitted(const void* address, size_t bytes) const {
  const auto page = static_cast<uint64_t>(getpagesize());
  const uint64_t offset = offset_of(address);
  std::vector<Extent> holes;
  for (const Extent& extent : owns(address)
                                  ? std::vector{Extent{bytes_ + offset, file_, offset, bytes}}
                                  : regions::extents(address, bytes)) {
    const uint64_t end = (extent.offset + extent.bytes) / page * page;
    const auto host_at = [&](uint64_t place) { return extent.host + (place - extent.offset); };
    for (uint64_t first = round_up(extent.offset, page); first < end;) {
      // A seek that fails has found no data.
      const auto data =
          std::min<uint64_t>(lseek(extent.file, static_cast<off_t>(first), SEEK_DATA), end);
      if (data > first) holes.push_back({host_at(first), extent.file, first, data - first});
      // SEEK_HOLE would scan far past the end. A page that is swapped out is data, but not
      // resident.
      first = data + std::max(page, resident_bytes(host_at(data), end - data));
    }
  }
  std::ranges::sort(holes, {}, &Extent::host);
  return holes;
}

bool DeviceMemory::zero_sparsely(const void* address, size_t bytes) const {
  const std::vector<Extent> holes = uncommitted(address, bytes);
  if (holes.empty()) return false;
  char* next = translate(address, bytes);
  char* const end = next + bytes;
  for (const Extent& hole : holes) {
    std::fill(next, hole.host, 0);
    next = hole.host + hole.bytes;
  }
  std::fill(next, end, 0);
  return true;
}

template <class Visit>
void DeviceMemory::for_each_written_range(uint64_t offset, size_t bytes, const Visit& visit) const {
  const uint64_t end = offset + bytes;
  for (uint64_t page = offset / kPage; page * kPage < end; ++page) {
    const uint64_t marks = written_[page / 64].load(std::memory_order_relaxed) >> page % 64;
    if (marks == 0) page |= 63;  // No later page in this word was written either.
    if ((marks & 1) == 0) continue;
    const uint64_t first = std::max(offset, page * kPage);
    visit(first, std::min(end, (page + 1) * kPage) - first);
  }
}

void DeviceMemory::mark_written(const void* address, size_t bytes) {
  if (!owns(address)) return;
  const uint64_t offset = offset_of(address);
  for (uint64_t page = offset / kPage; page * kPage < offset + bytes; ++page) {
    written_[page / 64] |= uint64_t{1} << page % 64;
  }
}

void DeviceMemory::clear(const void* address, size_t bytes) {
  if (!owns(address)) return clear_without_committing(translate(address, bytes), bytes);
  for_each_written_range(offset_of(address), bytes, [&](uint64_t offset, uint64_t length) {
    std::memset(bytes_ + offset, 0, length);
    if (length == kPage) written_[offset / kPage / 64] &= ~(uint64_t{1} << offset / kPage % 64);
  });
}

void DeviceMemory::read_sparsely(char* destination, const void* address, size_t bytes) const {
  if (!owns(address)) return void(std::memmove(destination, translate(address, bytes), bytes));
  std::memset(destination, 0, bytes);
  const uint64_t start = offset_of(address);
  for_each_written_range(start, bytes, [&](uint64_t offset, uint64_t length) {
    std::memcpy(destination + (offset - start), bytes_ + offset, length);
  });
}

}  // namespace emu

// Lets the device allocate more than its capacity. Returns the new limit, or 0 if kernels are on.
EMU_EXPORT uint64_t npuEmuOvercommit(int32_t device) {
  return emu::guarded([&]() -> uint64_t {
    if (emu::settings().kernels) return 0;
    emu::is_overcommitted.at(device) = true;
    return emu::kOvercommitBytes;
  });
}
