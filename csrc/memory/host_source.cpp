// Allocates pinned host memory in the way that the allocator's settings select.
#include "csrc/memory/host_source.h"

#include <c10/util/ScopeExit.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "csrc/core/errors.h"
#include "csrc/memory/allocator_settings.h"
#include "csrc/memory/virtual_range.h"

namespace npu::host_source {
namespace {

constexpr size_t kPage = 4096;

// A first-fit allocator over a range of addresses.
class Arena {
 public:
  Arena(char* start, size_t bytes) : gaps{{start, bytes}} {}

  char* take(size_t bytes) {
    const auto gap = std::ranges::find_if(gaps, [&](const auto& g) { return g.second >= bytes; });
    if (gap == gaps.end()) return nullptr;
    const auto [start, size] = *gap;
    gaps.erase(gap);
    if (size > bytes) gaps.emplace(start + bytes, size - bytes);
    return start;
  }

  void release(char* start, size_t bytes) {
    if (const auto next = gaps.extract(start + bytes)) bytes += next.mapped();
    const auto previous = std::make_reverse_iterator(gaps.lower_bound(start));
    if (previous != gaps.rend() && previous->first + previous->second == start) {
      previous->second += bytes;
    } else {
      gaps.emplace(start, bytes);
    }
  }

  std::map<char*, size_t> gaps;
};

struct Piece {
  char* start;
  size_t bytes;
  Arena* arena = nullptr;
  void* allocation = nullptr;  // from aclrtMallocHost
  bool registered = false;
};

// Torch looks up a block only by its start, but a tensor that was made from a NumPy view may begin
// inside the block.
auto& pieces = *new std::map<char*, Piece, std::greater<>>;
std::mutex mutex;
Arena* reserve = nullptr;
Arena* expandable = nullptr;
VirtualRange* expandable_range = nullptr;

void check_allocated(bool got, size_t bytes) {
  TORCH_CHECK_WITH(OutOfMemoryError, got, "The host is out of pinned memory. Tried to allocate ",
                   bytes, " bytes. Free pinned tensors and call torch.npu.host_empty_cache().");
}

Piece from_cann(size_t bytes, bool registered) {
  void* allocation = nullptr;
  check_allocated(
      allocation_succeeded(cann::aclrtMallocHost(&allocation, bytes + (registered ? kPage : 0)),
                           "aclrtMallocHost"),
      bytes);
  auto* start = static_cast<char*>(allocation);
  if (registered) {
    auto undo = c10::make_scope_exit([&] { cann::aclrtFreeHost(allocation); });
    start += -reinterpret_cast<uintptr_t>(start) % kPage;
    call(needed(cann::aclrtHostRegisterV2), start, bytes, ACL_HOST_REG_MAPPED);
    undo.release();
  }
  return {start, bytes, nullptr, allocation, registered};
}

Piece from_expandable(size_t bytes) {
  constexpr size_t kMappedPage = 20 * kMiB;
  if (expandable == nullptr) {
    const auto installed = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
    expandable_range = new VirtualRange(installed / kMappedPage + 1, kMappedPage);
    expandable = new Arena(expandable_range->start(), expandable_range->bytes());
  }
  char* start = expandable->take(bytes);
  check_allocated(start != nullptr, bytes);
  auto undo = c10::make_scope_exit([&] { expandable->release(start, bytes); });
  const auto [first, end] = expandable_range->pages_touching(start, bytes);
  for (size_t page = first; page < end; ++page) {
    if (expandable_range->at(page) != nullptr) continue;
    auto memory = PhysicalPage::allocate(-1, kMappedPage);
    check_allocated(memory != nullptr, bytes);
    expandable_range->map(page, std::move(memory));
  }
  undo.release();
  return {start, bytes, expandable};
}

Piece new_piece(size_t bytes) {
  const AllocatorSettings& settings = allocator_settings();
  const size_t rounded = round_up(bytes, 512);
  if (settings.pinned_expandable) return from_expandable(rounded);
  if (settings.pinned_reserve > 0 && reserve == nullptr) {
    const Piece whole = from_cann(settings.pinned_reserve, settings.pinned_registered);
    reserve = new Arena(whole.start, whole.bytes);
  }
  if (char* start = reserve != nullptr ? reserve->take(rounded) : nullptr)
    return {start, rounded, reserve};
  return from_cann(bytes, settings.pinned_registered);
}

}  // namespace

void* allocate(size_t bytes) {
  const std::lock_guard lock(mutex);
  const Piece piece = new_piece(bytes);
  pieces[piece.start] = piece;
  return piece.start;
}

void free(void* start) {
  const std::lock_guard lock(mutex);
  const Piece piece = pieces.extract(static_cast<char*>(start)).mapped();
  if (piece.arena != nullptr) return piece.arena->release(piece.start, piece.bytes);
  if (piece.registered) call(cann::aclrtHostUnregister, piece.start);
  call(cann::aclrtFreeHost, piece.allocation);
}

void trim() {
  const std::lock_guard lock(mutex);
  if (expandable == nullptr) return;
  for (const auto& [start, bytes] : expandable->gaps) {
    const auto [first, end] = expandable_range->pages_within(start, bytes);
    for (size_t page = first; page < end; ++page) {
      if (expandable_range->at(page) != nullptr) expandable_range->unmap(page);
    }
  }
}

void* start_of(const void* address) {
  const std::lock_guard lock(mutex);
  const auto piece = pieces.lower_bound(static_cast<const char*>(address));
  return piece != pieces.end() && address < piece->first + piece->second.bytes ? piece->first
                                                                               : nullptr;
}

}  // namespace npu::host_source
