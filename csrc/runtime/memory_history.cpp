#include "csrc/runtime/memory_history.h"

#include <chrono>

namespace npu {
namespace {

SegmentInfo describe(const BlockPool& pool, const Segment& segment, const char* start,
                     const char* end) {
  SegmentInfo info;
  info.device = pool.stream.device().index();
  info.address = reinterpret_cast<uintptr_t>(start);
  info.total_size = end - start;
  info.stream = pool.stream.handle();
  info.is_large = !pool.kind.small;
  info.is_expandable = pool.kind.expandable;
  info.owner_private_pool_id = pool.owner.id;
  info.context_when_allocated = segment.traceback;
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
    described.context_when_allocated = block->traceback;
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
  entries_.emplace_back(action, pool.stream.device().index(), reinterpret_cast<uintptr_t>(address),
                        bytes, pool.stream.handle(), pool.owner.id, 0,
                        options_.tracebacks >= RecordContext::ALLOC ? traceback : nullptr);
  entries_.back().time_.t_ =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

void describe_segments(BlockPool& pool, std::vector<SegmentInfo>& segments) {
  pool.free_blocks();  // merges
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
