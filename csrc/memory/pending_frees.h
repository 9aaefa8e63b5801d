// Delays the reuse of blocks that record_stream has marked.
#pragma once

#include <deque>
#include <optional>

#include "csrc/memory/block_pool.h"
#include "csrc/stream/event.h"

namespace npu {

// Freed blocks that other streams may still use. The caller holds the cache's lock.
class PendingFrees {
 public:
  size_t size() const { return size_; }
  std::vector<Device*> devices() const;

  void add(Block* block, Stream stream);
  // Calls `passed` once for each stream that has finished using a block.
  void collect(c10::function_ref<void(Block*)> passed);

 private:
  // An event cannot be recorded or queried during a capture, so it may be recorded later.
  struct Entry {
    Block* block;
    std::optional<Event> event;
  };
  struct StreamFrees {
    Stream stream;
    std::deque<Entry> entries;
    std::vector<Event> spare_events;
  };

  static void record(StreamFrees& frees, Entry& entry);

  std::deque<StreamFrees> streams_;
  size_t size_ = 0;
};

}  // namespace npu
