// Chooses the sizes of segments and pages, and allocates and frees them.
#include "csrc/memory/reserved_memory.h"

#include <c10/util/ScopeExit.h>

#include "csrc/core/errors.h"

namespace npu {
namespace {

constexpr size_t kHugePage = 2 * kMiB;
constexpr size_t kLargeSegment = 20 * kMiB;

bool wants_gigabyte_pages(const ReservedMemory::Request& request) {
  return request.settings.gigabyte_pages && !request.pool.kind.small && !request.exact_size &&
         request.pool.kind.splits;
}

size_t segment_size_for(const ReservedMemory::Request& request) {
  const auto& [pool, size, settings, traceback, exact_size] = request;
  if (exact_size || !pool.owner.caches) return size;
  if (pool.kind.small) return kHugePage;
  if (wants_gigabyte_pages(request)) return round_up(size, kGiB);
  if (size >= 10 * kMiB) return round_up(size, kHugePage);
  return settings.large_segment > 0 ? settings.large_segment : kLargeSegment;
}

size_t page_size_for(const ReservedMemory::Request& request) {
  if (request.pool.kind.small) return kHugePage;
  if (request.settings.gigabyte_pages) return kGiB;
  for (const size_t chosen : {request.settings.large_segment, request.settings.mapped_segment}) {
    if (chosen > 0) return round_up(chosen, kHugePage);
  }
  return kLargeSegment;
}

}  // namespace

size_t ReservedMemory::total_bytes(const Device& device) {
  if (overcommit_bytes > 0) return overcommit_bytes;
  if (total_bytes_ == 0) total_bytes_ = device.free_and_total_memory().second;
  return total_bytes_;
}

size_t ReservedMemory::limit(const Device& device, const AllocatorSettings& settings) {
  if (overcommit_bytes > 0) return overcommit_bytes;
  return static_cast<size_t>(fraction(settings) * static_cast<double>(total_bytes(device)));
}

// A custom allocator may offer more than the device has.
bool ReservedMemory::has_room_for(size_t bytes, const Request& request) {
  if (request.pool.owner.options.allocator && fraction(request.settings) == 1) return true;
  return stats_.reserved_bytes[0].current + bytes <=
         limit(request.pool.stream.device(), request.settings);
}

Block* ReservedMemory::take_from_new_segment(const Request& request, Lock& lock) {
  BlockPool& pool = request.pool;
  pool.stream.device().bind();
  Segment segment{};
  if (pool.kind.expandable) {
    if (request.size > total_bytes(pool.stream.device())) return nullptr;
    segment = reserve_addresses(request);
  } else {
    const size_t bytes = segment_size_for(request);
    void* address = has_room_for(bytes, request) ? allocate(request, bytes, lock) : nullptr;
    if (address == nullptr) return nullptr;
    segment = {static_cast<char*>(address), bytes, nullptr, bytes >= request.settings.max_split};
    if (segment.oversize) stats_.oversize_segments.increase(1);
    count(pool, bytes, /*added=*/true);
    history_.add(TraceEntry::kSegmentAllocate, pool, address, bytes, request.traceback);
  }
  pool.increase(stats_.segment, 1);
  segment.traceback = request.traceback;
  return pool.take_from_new(std::move(segment), request.size, request.settings);
}

void* ReservedMemory::allocate(const Request& request, size_t bytes, Lock& lock) {
  const Stream stream = request.pool.stream;
  const CustomAllocator* custom = request.pool.owner.options.allocator.get();
  if (custom != nullptr || request.settings.unlocks_for_cann) lock.unlock();
  const auto relock = c10::make_scope_exit([&] {
    if (!lock) lock.lock();
  });
  if (custom != nullptr) return custom->allocate(bytes, stream.device().index(), stream.handle());
  void* address = nullptr;
  const auto policy =
      wants_gigabyte_pages(request) ? ACL_MEM_MALLOC_HUGE1G_ONLY : ACL_MEM_MALLOC_HUGE_FIRST;
  return allocation_succeeded(cann::aclrtMallocAlign32(&address, bytes, policy),
                              "aclrtMallocAlign32")
             ? address
             : nullptr;
}

// Reserves more addresses than the device has memory, so that holes do not exhaust them.
Segment ReservedMemory::reserve_addresses(const Request& request) {
  const size_t page = page_size_for(request);
  const size_t bytes = round_up(total_bytes(request.pool.stream.device()) / 8 * 9, page);
  auto range = std::make_unique<VirtualRange>(bytes / page, page);
  return {range->start(), bytes, std::move(range)};
}

bool ReservedMemory::map_pages(const Block& block, const Request& request) {
  VirtualRange& range = *block.segment->range;
  const size_t bytes = range.page_bytes();
  const auto [first, end] = range.pages_touching(block.address, block.size);
  const size_t missing = end - first - range.mapped_among({first, end});
  if (missing == 0) return true;
  if (!has_room_for(missing * bytes, request)) return false;
  const Device& device = block.pool->stream.device();
  device.bind();
  for (size_t page = first; page < end; ++page) {
    if (range.at(page) != nullptr) continue;
    auto spare = spare_pages_.extract(bytes);
    auto memory = spare ? std::move(spare.mapped()) : PhysicalPage::allocate(device.index(), bytes);
    if (!memory) return false;
    range.map(page, std::move(memory));
    count(*block.pool, bytes, /*added=*/true);
    history_.add(TraceEntry::kSegmentMap, *block.pool, range.address_of(page), bytes,
                 request.traceback);
  }
  return true;
}

size_t ReservedMemory::releasable_bytes(const Block& block) {
  const VirtualRange* range = block.segment->range.get();
  if (range == nullptr) return block.is_whole_segment() ? block.size : 0;
  return range->page_bytes() * range->mapped_among(range->pages_within(block.address, block.size));
}

void ReservedMemory::release(Block* block, bool keep_pages) {
  BlockPool& pool = *block->pool;
  pool.stream.device().bind();
  if (pool.kind.expandable) unmap_pages(*block, keep_pages);
  if (!block->is_whole_segment()) return;
  const Segment segment = pool.remove_segment(block);
  pool.decrease(stats_.segment, 1);
  if (pool.kind.expandable) return;

  if (segment.oversize) stats_.oversize_segments.decrease(1);
  count(pool, segment.size, /*added=*/false);
  history_.add(TraceEntry::kSegmentFree, pool, segment.address, segment.size, segment.traceback);
  if (!segment.export_key.empty()) call(cann::aclrtIpcMemClose, segment.export_key.c_str());
  if (const auto& custom = pool.owner.options.allocator) {
    custom->free(segment.address, segment.size, pool.stream.device().index(), pool.stream.handle());
  } else {
    call(cann::aclrtFree, segment.address);
  }
}

void ReservedMemory::unmap_pages(const Block& block, bool keep_pages) {
  VirtualRange& range = *block.segment->range;
  const auto [first, end] = range.pages_within(block.address, block.size);
  for (size_t page = first; page < end; ++page) {
    if (range.at(page) == nullptr) continue;
    auto memory = range.unmap(page);
    if (keep_pages) spare_pages_.emplace(range.page_bytes(), std::move(memory));
    count(*block.pool, range.page_bytes(), /*added=*/false);
    history_.add(TraceEntry::kSegmentUnmap, *block.pool, range.address_of(page),
                 range.page_bytes());
  }
}

void ReservedMemory::count(const BlockPool& pool, size_t bytes, bool added) {
  const auto update = added ? &BlockPool::increase : &BlockPool::decrease;
  (pool.*update)(stats_.reserved_bytes, bytes);
  if (pool.owner.is_private())
    (pool.*update)(stats_.reserved_bytes_by_private_pools[pool.owner.id], bytes);
  ++(added ? stats_.num_device_alloc : stats_.num_device_free);
  log::write(log::kMemory, log::kInfo, added ? "reserved " : "released ", bytes,
             " bytes of npu:", +pool.stream.device().index(), ", for a total of ",
             stats_.reserved_bytes[0].current);
}

}  // namespace npu
