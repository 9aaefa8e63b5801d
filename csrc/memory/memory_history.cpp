// Records trace entries, and describes segments for a snapshot.
#include "csrc/memory/memory_history.h"

#include <chrono>

namespace npu {
namespace {

SegmentInfo describe(const BlockPool& pool, const Segment& segment, const char* start,
                     const char* end) {
  SegmentInfo info{.device = pool.stream.device().index(),
                   .address = reinterpret_cast<uintptr_t>(start),
                   .total_size = static_cast<size_t>(end - start),
                   .stream = pool.stream.handle(),
                   .is_large = !pool.kind.small,
                   .is_expandable = pool.kind.expandable,
                   .pool = pool.owner.id,
                   .traceback = segment.traceback};
  for (const Block* block = segment.first; block != nullptr; block = block->next) {
    const ptrdiff_t size = std::min<const char*>(end, block->address + block->size) -
                           std::max<const char*>(start, block->address);
    if (size <= 0) continue;
    auto& described = info.blocks.emplace_back();
    described.size = size;
    described.allocated = block->allocated;
    described.active = block->is_active();
    if (!described.active) continue;
    described.requested_size = block->requested;
    described.traceback = block->traceback;
    info.requested_size += block->requested;
    info.active_size += size;
    info.allocated_size += block->allocated ? size : 0;
  }
  return info;
}

}  // namespace

void MemoryHistory::configure(const HistoryOptions& options, bool clear) {
  options_ = options;
  if (options.gather != nullptr) gather_ = options.gather;
  level_ = options.tracebacks;
  if (clear) entries_.clear();
  while (entries_.size() > options.max_entries) entries_.pop_front();
}

void MemoryHistory::append(TraceEntry::Action action, const BlockPool& pool, const void* address,
                           size_t bytes, const Traceback& traceback) {
  if (options_.skipped_actions[action]) return;
  if (entries_.size() == options_.max_entries) entries_.pop_front();
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  entries_.push_back({action, reinterpret_cast<uintptr_t>(address), bytes, pool.stream.handle(),
                      pool.owner.id, now / std::chrono::microseconds(1),
                      options_.tracebacks >= Tracebacks::kAllocations ? traceback : nullptr});
}

void describe_segments(BlockPool& pool, std::vector<SegmentInfo>& segments) {
  pool.free_blocks();  // called only to merge them
  for (const Segment& segment : pool.segments()) {
    const VirtualRange* range = segment.range.get();
    if (range == nullptr) {
      segments.push_back(describe(pool, segment, segment.address, segment.address + segment.size));
      continue;
    }
    const size_t pages = segment.size / range->page_bytes();
    for (size_t page = 0; page < pages; ++page) {
      const size_t first = page;
      while (page < pages && range->at(page) != nullptr) ++page;
      if (page > first)
        segments.push_back(
            describe(pool, segment, range->address_of(first), range->address_of(page)));
    }
  }
}

}  // namespace npu
