// What an allocator did, and from where, for PyTorch's memory viewer.
#pragma once

#include <atomic>
#include <bitset>
#include <deque>

#include "csrc/runtime/memory_pool.h"

namespace npu {

using c10::CachingDeviceAllocator::RecordContext;
using c10::CachingDeviceAllocator::SegmentInfo;
using c10::CachingDeviceAllocator::TraceEntry;

struct HistoryOptions {
  Traceback (*gather)() = nullptr;
  RecordContext tracebacks = RecordContext::NEVER;
  size_t max_entries = 0;  // with 0, only blocks in use keep their tracebacks
  std::bitset<16> skipped_actions;
};

struct MemorySnapshot {
  std::vector<SegmentInfo> segments;
  std::vector<TraceEntry> trace;
};

// Under the cache's lock, except where a method says otherwise.
class MemoryHistory {
 public:
  void configure(const HistoryOptions& options, bool clear);

  // Without the lock, since it may take the interpreter's.
  Traceback traceback(RecordContext level) const {
    return level_.load(std::memory_order_relaxed) >= level ? gather_.load()() : nullptr;
  }

  void add(TraceEntry::Action action, const BlockPool& pool, const void* address, size_t bytes,
           const Traceback& traceback = nullptr) {
    if (options_.max_entries > 0) [[unlikely]] {
      append(action, pool, address, bytes, traceback);
    }
  }

  std::vector<TraceEntry> entries() const { return {entries_.begin(), entries_.end()}; }

 private:
  void append(TraceEntry::Action action, const BlockPool& pool, const void* address, size_t bytes,
              const Traceback& traceback);

  HistoryOptions options_;
  std::atomic<RecordContext> level_ = RecordContext::NEVER;
  std::atomic<Traceback (*)()> gather_ = nullptr;
  std::deque<TraceEntry> entries_;
};

// Each run of mapped pages in an expandable segment counts as a segment.
void describe_segments(BlockPool& pool, std::vector<SegmentInfo>& segments);

}  // namespace npu
