#pragma once

#include <deque>
#include <optional>

#include "csrc/memory/block_pool.h"
#include "csrc/stream/event.h"

namespace npu {

// Freed blocks that other streams may still use. Under the cache's lock.
class PendingFrees {
 public:
  size_t size() const { return size_; }
  std::vector<Device*> devices() const;

  void add(Block* block, Stream stream);
  // Calls `passed` for each block and stream that is done with it.
  void collect(c10::function_ref<void(Block*)> passed);

 private:
  // An event cannot be recorded or queried during a capture, so it may be recorded later.
  struct Entry {
    Block* block;
    std::optional<Event> event;
  };
  struct Lane {
    Stream stream;
    std::deque<Entry> entries;
    std::vector<Event> spare_events;
  };

  static void record(Lane& lane, Entry& entry);

  std::deque<Lane> lanes_;
  size_t size_ = 0;
};

}  // namespace npu
