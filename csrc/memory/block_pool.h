// Segments, their blocks, and the free lists from which blocks are reused.
#pragma once

#include <c10/util/SmallVector.h>

#include <list>
#include <memory>
#include <set>
#include <vector>

#include "csrc/compat/device_allocator.h"
#include "csrc/memory/allocator_settings.h"
#include "csrc/memory/virtual_range.h"
#include "csrc/stream/stream.h"

namespace npu {

class BlockPool;
struct Block;
struct MemoryPool;

using Traceback = std::shared_ptr<c10::GatheredContext>;

// One allocation from CANN, or an expandable segment: an address range whose pages are mapped on
// demand.
struct Segment {
  char* address;
  size_t size;
  std::unique_ptr<VirtualRange> range;
  bool oversize = false;
  Traceback traceback;
  std::string export_key;  // set once the segment is exported for IPC
  Block* first = nullptr;
};

// A piece of a segment.
struct Block {
  bool is_whole_segment() const { return previous == nullptr && next == nullptr; }
  bool is_active() const { return allocated || holds > 0; }
  bool is_mapped() const {
    if (!segment->range) return true;
    const auto pages = segment->range->pages_touching(address, size);
    return segment->range->mapped_among(pages) == pages.second - pages.first;
  }

  BlockPool* pool;
  Segment* segment;
  char* address;
  size_t size;
  Block* previous = nullptr;  // the neighbours in the segment
  Block* next = nullptr;
  uint64_t freed_at = 0;  // see Note [Releasing memory]
  Block* next_recent = nullptr;
  bool mergeable = false;

  bool allocated = false;
  bool oversize = false;
  int holds = 0;  // by streams that may still use it, and by other processes
  size_t requested = 0;
  c10::SmallVector<Stream, 1> other_streams;  // from record_stream
  Traceback traceback;
};

// The blocks of one stream and one kind in a memory pool. It makes no CANN calls.
//
// Note [Block reuse]
// A freed block can be reused at once on its own stream, where later work runs after earlier work.
// A small block is first cached unmerged, since the next request is usually for the same size, and
// is merged with its neighbours only when the pool runs out. A large block stays unmerged only
// until the pool's next allocation or free.
class BlockPool {
 public:
  static constexpr size_t kAlignment = 512;
  static constexpr size_t kLargestSmall = kMiB;

  struct Kind {
    bool small;
    bool expandable;
    bool splits;
  };

  BlockPool(MemoryPool& owner, Stream stream, Kind kind, compat::DeviceStats& stats);

  // Returns null if no free block fits. `size` is a multiple of kAlignment.
  Block* take(size_t size, const AllocatorSettings& settings);
  Block* take_from_new(Segment segment, size_t size, const AllocatorSettings& settings);
  void release(Block* block);

  const std::list<Segment>& segments() const { return segments_; }
  // Merges all adjacent free blocks, and returns the free blocks.
  std::vector<Block*> free_blocks();
  // The block must be free and span its whole segment.
  Segment remove_segment(Block* block);

  // These update both the total and the statistic of the small or the large pool.
  void increase(c10::CachingAllocator::StatArray& stat, size_t amount) const {
    stat[0].increase(amount);
    stat[kind.small ? 1 : 2].increase(amount);
  }
  void decrease(c10::CachingAllocator::StatArray& stat, size_t amount) const {
    stat[0].decrease(amount);
    stat[kind.small ? 1 : 2].decrease(amount);
  }

  MemoryPool& owner;
  const Stream stream;
  const Kind kind;

 private:
  struct BySize {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const {
      return a->size != b->size ? a->size < b->size : a->address < b->address;
    }
    bool operator()(const Block* block, size_t size) const { return block->size < size; }
  };

  Block* take_best_fit(size_t size, const AllocatorSettings& settings);
  Block* split_to_size(Block* block, size_t size, const AllocatorSettings& settings);
  void merge_recent();
  void merge(Block* block);
  void insert(Block* block);
  void erase(Block* block);
  void count_inactive_split(const Block& block, bool idle);

  compat::DeviceStats& stats_;
  std::list<Segment> segments_;
  std::set<Block*, BySize> free_;
  std::vector<Block*> recent_;  // a linked list for each block size
  size_t recent_count_ = 0;
  Block* last_freed_ = nullptr;
};

}  // namespace npu
