// Moves tiles between device memory and a Triton kernel, a run of evenly spaced elements at a time.
#include "emulator/ops/fusion/triton_memory.h"

#include <algorithm>
#include <cstring>

#include "emulator/opapi/operator.h"
#include "emulator/runtime/error.h"
#include "emulator/runtime/running_task.h"

namespace emu {
namespace {

using triton::Access;
using triton::Pointer;
using triton::u8;

const void* device_address(Pointer pointer) {
  return aclnn::from_word<const void*>(pointer & triton::kAddressMask);
}

template <bool kStores>
[[gnu::always_inline]] inline void transfer(char* device, char* tile, size_t bytes) {
  std::memcpy(kStores ? device : tile, kStores ? tile : device, bytes);
}

// Copies a dense run. In a storage too large for the cache, the next program usually wants what
// follows a long run, so this prefetches that as it goes. It saves a fifth of an addition's time.
template <bool kStores>
[[gnu::always_inline]] inline void transfer_dense(char* device, char* tile, size_t bytes,
                                                  uint64_t storage_bytes) {
  constexpr size_t kLineBytes = 64;
  if (bytes < 1024 || storage_bytes < 4 * kMiB) return transfer<kStores>(device, tile, bytes);
  const uintptr_t ahead = aclnn::to_word(device) + std::min<size_t>(bytes, 16384);
  size_t done = 0;
  for (; done + kLineBytes <= bytes; done += kLineBytes) {
    __builtin_prefetch(aclnn::from_word<const void*>(ahead + done));
    transfer<kStores>(device + done, tile + done, kLineBytes);
  }
  transfer<kStores>(device + done, tile + done, bytes - done);
}

// Calls visit(bytes), with a constant for the usual sizes, so that a copy is one instruction.
template <class Visit>
[[gnu::always_inline]] inline void with_element_size(int64_t bytes, const Visit& visit) {
  switch (bytes) {
    case 1:
      return visit(std::integral_constant<int64_t, 1>());
    case 2:
      return visit(std::integral_constant<int64_t, 2>());
    case 4:
      return visit(std::integral_constant<int64_t, 4>());
    case 8:
      return visit(std::integral_constant<int64_t, 8>());
    default:
      return visit(bytes);
  }
}

// Returns the first index in [from, end) at which the mask has this value, or else `end`.
int64_t find_lane(const u8* mask, int64_t from, int64_t end, u8 value) {
  if (from == end || mask[from] == value) return from;
  const void* found = std::memchr(mask + from, value, end - from);
  return found != nullptr ? static_cast<const u8*>(found) - mask : end;
}

// The distance between a row's elements. Most rows have that of the row before, which saves a
// division.
class RowStep {
 public:
  explicit RowStep(const Access& access)
      : steps_(access.length - 1), step_(access.element_bytes), span_(steps_ * step_) {}

  // Returns false if the row's ends are no whole number of steps apart.
  bool measure(const Pointer* ends) {
    const auto span = static_cast<int64_t>(ends[1] - ends[0]);
    if (span == span_ || steps_ == 0) [[likely]] {
      return true;
    }
    if (span % steps_ != 0) return false;
    step_ = span / steps_;
    span_ = span;
    return true;
  }

  int64_t bytes() const { return step_; }

 private:
  int64_t steps_;
  int64_t step_;
  int64_t span_;
};

std::string access_name(uint64_t bytes, bool writes) {
  return text(writes ? "a store of " : "a load of ", bytes, bytes == 1 ? " byte" : " bytes");
}

}  // namespace

KernelMemory::KernelMemory(std::span<const aclnn::TritonStorage> storages)
    : stream_(npuEmuRunningStream()), last_tag_(storages.size()) {
  for (size_t tag = 1; tag <= last_tag_; ++tag) {
    const auto [start, bytes, is_written] = storages[tag - 1];
    const auto translate = is_written != 0 ? npuEmuTranslate : npuEmuTranslateInput;
    char* host = bytes > 0 ? translate(device_address(start), bytes) : nullptr;
    if (host == nullptr && bytes > 0) {
      fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, "the storage of pointer argument ", tag,
           " does not lie within an allocation of the stream's device");
    }
    bounds_.at(tag) = {tag << triton::kTagShift | start, static_cast<uint64_t>(bytes), host};
  }
}

[[gnu::always_inline]] inline char* KernelMemory::find(Pointer start, uint64_t bytes) const {
  const Bounds& bounds = bounds_of(start);
  const uint64_t offset = start - bounds.start;
  if (offset < bounds.bytes && bytes <= bounds.bytes - offset) [[likely]] {
    return bounds.host + offset;
  }
  return start <= triton::kAddressMask ? find_untagged(start, bytes) : nullptr;
}

// Such memory is no operand of the task. So with kernels off it may be of any size, and nothing
// watches the pages that it commits. See Note [Kernels off] and Note [Host memory runs out].
char* KernelMemory::find_untagged(Pointer start, uint64_t bytes) const {
  constexpr uint64_t kPageBytes = 4096;
  constexpr uint64_t kBytesBetweenChecks = 32 * kMiB;
  if (!operator_settings().kernels) return nullptr;
  char* host = npuEmuTranslateOnStream(stream_, device_address(start), bytes);
  if (host == nullptr) return nullptr;
  thread_local uint64_t unchecked_bytes = 0;
  unchecked_bytes += std::max(bytes, kPageBytes);
  if (unchecked_bytes >= kBytesBetweenChecks) {
    unchecked_bytes = 0;
    if (npuEmuIsHostMemoryExhausted()) {
      fail(ACL_ERROR_RT_MEMORY_ALLOCATION,
           "the host is out of memory. The emulator keeps the device's data in the host's memory");
    }
  }
  return host;
}

void KernelMemory::fail_out_of_bounds(const char* site, Pointer pointer, uint64_t bytes,
                                      bool writes) const {
  const std::string access = access_name(bytes, writes);
  // A negative offset may have borrowed from the tag, so this takes the nearest one.
  const size_t tag = (pointer + triton::kAddressMask / 2) >> triton::kTagShift;
  if (tag == 0 || tag > last_tag_) {
    throw ProgramFault(site, text(access, " at address 0x", std::hex, pointer,
                                  " is out of bounds: it lies in no allocation of the device"));
  }
  const Bounds& bounds = bounds_[tag];
  const auto offset = static_cast<int64_t>(pointer - bounds.start);
  const std::string distance = offset < 0
                                   ? text("starts ", -offset, " bytes before")
                                   : text("ends ", offset + bytes - bounds.bytes, " bytes after");
  throw ProgramFault(site, text(access, " is out of bounds: it ", distance, " the ", bounds.bytes,
                                "-byte storage of pointer argument ", tag, " (counting from 1)"));
}

char* KernelMemory::locate(const char* site, Pointer pointer, uint64_t bytes, bool writes) const {
  char* host = find(pointer, bytes);
  if (host == nullptr) fail_out_of_bounds(site, pointer, bytes, writes);
  // The kernel may use an atomic instruction, which some hosts answer with SIGBUS.
  if ((pointer & (bytes - 1)) != 0) [[unlikely]] {
    throw ProgramFault(site, text(access_name(bytes, writes), " has the misaligned address ",
                                  device_address(pointer)));
  }
  return host;
}

template <bool kStores>
void KernelMemory::move_run(const Access& access, Pointer first, int64_t step, int64_t count,
                            char* tile) const {
  const int64_t span = step * (count - 1);
  const uint64_t below = span < 0 ? -static_cast<uint64_t>(span) : 0;
  char* lowest = find(first - below, (span < 0 ? below : span) + access.element_bytes);
  if (lowest != nullptr && step == access.element_bytes)
    return transfer_dense<kStores>(lowest, tile, count * step, bounds_of(first).bytes);
  with_element_size(access.element_bytes, [&](auto bytes) {
    if (lowest != nullptr) {
      char* start = lowest + below;
      for (int64_t i = 0; i < count; ++i)
        transfer<kStores>(start + i * step, tile + i * bytes, bytes);
      return;
    }
    // Either an element is out of bounds, or the elements lie in several allocations.
    for (int64_t i = 0; i < count; ++i) {
      char* host = find(first + i * step, bytes);
      if (host == nullptr) fail_out_of_bounds(access.site, first + i * step, bytes, kStores);
      transfer<kStores>(host, tile + i * bytes, bytes);
    }
  });
}

template <bool kStores>
bool KernelMemory::move_rows(const Access& access, const Pointer* ends, const u8* mask,
                             char* tile) const {
  const auto [site, rows, length, element_bytes] = access;
  if (mask != nullptr && find_lane(mask, 0, rows * length, 0) == rows * length) mask = nullptr;
  RowStep step(access);
  for (int64_t row = 0; row < rows; ++row) {
    if (step.measure(ends + 2 * row)) continue;
    if (mask == nullptr || find_lane(mask + row * length, 0, length, 1) < length) return false;
  }
  const int64_t row_bytes = length * element_bytes;
  for (int64_t row = 0; row < rows; ++row, ends += 2, tile += row_bytes) {
    if (!step.measure(ends)) continue;
    if (mask == nullptr) {
      char* dense = step.bytes() == element_bytes ? find(ends[0], row_bytes) : nullptr;
      dense != nullptr ? transfer_dense<kStores>(dense, tile, row_bytes, bounds_of(ends[0]).bytes)
                       : move_run<kStores>(access, ends[0], step.bytes(), length, tile);
      continue;
    }
    const u8* lanes = mask + row * length;
    for (int64_t first = find_lane(lanes, 0, length, 1); first < length;) {
      const int64_t end = find_lane(lanes, first + 1, length, 0);
      move_run<kStores>(access, ends[0] + first * step.bytes(), step.bytes(), end - first,
                        tile + first * element_bytes);
      first = find_lane(lanes, end, length, 1);
    }
  }
  return true;
}

template <bool kStores>
void KernelMemory::move_elements(const Access& access, const Pointer* pointers, const u8* mask,
                                 char* tile) const {
  const int64_t count = access.rows * access.length;
  with_element_size(access.element_bytes, [=, this](auto bytes) {
    for (int64_t i = 0; i < count; ++i) {
      if (mask != nullptr && mask[i] == 0) continue;
      char* host = find(pointers[i], bytes);
      if (host == nullptr) fail_out_of_bounds(access.site, pointers[i], bytes, kStores);
      transfer<kStores>(host, tile + i * bytes, bytes);
    }
  });
}

template bool KernelMemory::move_rows<false>(const Access&, const Pointer*, const u8*, char*) const;
template bool KernelMemory::move_rows<true>(const Access&, const Pointer*, const u8*, char*) const;
template void KernelMemory::move_elements<false>(const Access&, const Pointer*, const u8*,
                                                 char*) const;
template void KernelMemory::move_elements<true>(const Access&, const Pointer*, const u8*,
                                                char*) const;

}  // namespace emu
