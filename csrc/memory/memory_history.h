// The allocator's trace and snapshots, for PyTorch's memory visualizer.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <deque>

#include "csrc/memory/memory_pool.h"

namespace npu {

// What gets a traceback: nothing, the blocks in use, also past allocations, or also frees.
enum class Tracebacks : uint8_t { kNone, kState, kAllocations, kAll };

struct TraceEntry {
  enum Action : uint8_t {
    kAllocate,
    kFreeRequested,
    kFreeCompleted,
    kSegmentAllocate,
    kSegmentFree,
    kSegmentMap,
    kSegmentUnmap,
    kSnapshot,
    kOutOfMemory
  };
  static constexpr std::array<std::string_view, 9> kNames{
      "alloc",         "free_requested", "free_completed",
      "segment_alloc", "segment_free",   "segment_map",
      "segment_unmap", "snapshot",       "oom"};

  Action action;
  uintptr_t address;  // for kOutOfMemory, the device's free bytes
  size_t size;
  void* stream;
  c10::MempoolId_t pool;
  int64_t microseconds;
  Traceback traceback;
};

struct BlockInfo {
  size_t size = 0;
  size_t requested_size = 0;
  bool allocated = false;
  bool active = false;
  Traceback traceback;
};

struct SegmentInfo {
  DeviceIndex device;
  uintptr_t address;
  size_t total_size;
  void* stream;
  bool is_large;
  bool is_expandable;
  c10::MempoolId_t pool;
  Traceback traceback;
  size_t requested_size = 0;
  size_t allocated_size = 0;
  size_t active_size = 0;
  std::vector<BlockInfo> blocks;
};

struct HistoryOptions {
  Traceback (*gather)() = nullptr;
  Tracebacks tracebacks = Tracebacks::kNone;
  size_t max_entries = 0;  // with 0, only blocks in use keep their tracebacks
  std::bitset<TraceEntry::kNames.size()> skipped_actions;
};

struct MemorySnapshot {
  std::vector<SegmentInfo> segments;
  std::vector<TraceEntry> trace;
};

// The caller holds the cache's lock, unless a method says otherwise.
class MemoryHistory {
 public:
  void configure(const HistoryOptions& options, bool clear);

  // Call this without the lock, since it may take the GIL.
  Traceback traceback(Tracebacks level) const {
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
  std::atomic<Tracebacks> level_ = Tracebacks::kNone;
  std::atomic<Traceback (*)()> gather_ = nullptr;
  std::deque<TraceEntry> entries_;
};

// Each run of mapped pages in an expandable segment counts as a segment.
void describe_segments(BlockPool& pool, std::vector<SegmentInfo>& segments);

}  // namespace npu
