// Best-fit allocation, with the splitting and merging of blocks.
#include "csrc/memory/block_pool.h"

namespace npu {

namespace {

// Returns the second part.
Block* split(Block* block, size_t size) {
  auto* tail = new Block{block->pool, block->segment, block->address + size, block->size - size,
                         block,       block->next,    block->freed_at};
  if (block->next != nullptr) block->next->previous = tail;
  block->next = tail;
  block->size = size;
  return tail;
}

}  // namespace

BlockPool::BlockPool(MemoryPool& owner, Stream stream, Kind kind, compat::DeviceStats& stats)
    : owner(owner),
      stream(stream),
      kind(kind),
      stats_(stats),
      recent_(kind.small && kind.splits ? kLargestSmall / kAlignment + 1 : 0) {}

Block* BlockPool::take(size_t size, const AllocatorSettings& settings) {
  if (!recent_.empty() && recent_[size / kAlignment] != nullptr) {
    Block*& head = recent_[size / kAlignment];
    Block* block = std::exchange(head, head->next_recent);
    --recent_count_;
    count_inactive_split(*block, false);
    return block;
  }
  if (last_freed_ != nullptr) {
    if (last_freed_->size != size) merge_recent();
    if (Block* last = std::exchange(last_freed_, nullptr)) {
      count_inactive_split(*last, false);
      return last;
    }
  }
  Block* block = take_best_fit(size, settings);
  if (recent_count_ == 0) return block;
  // An expandable pool has run out when it would have to map a page.
  if (block != nullptr && block->is_mapped()) return block;
  if (block != nullptr) merge(block);
  merge_recent();
  return take_best_fit(size, settings);
}

Block* BlockPool::take_best_fit(size_t size, const AllocatorSettings& settings) {
  const auto found = free_.lower_bound(size);
  if (found == free_.end()) return nullptr;
  Block* block = *found;
  const bool too_large = size < settings.max_split
                             ? block->size >= settings.max_split
                             : block->size >= size + settings.max_non_split_rounding;
  if (too_large && !kind.expandable) return nullptr;
  erase(block);
  return split_to_size(block, size, settings);
}

Block* BlockPool::take_from_new(Segment segment, size_t size, const AllocatorSettings& settings) {
  Segment& added = segments_.emplace_back(std::move(segment));
  added.first = new Block{this, &added, added.address, added.size};
  return split_to_size(added.first, size, settings);
}

Block* BlockPool::split_to_size(Block* block, size_t size, const AllocatorSettings& settings) {
  if (!kind.splits) return block;
  if (kind.expandable && size >= 2 * kMiB && settings.base_alignment > 0) {
    const size_t step = settings.base_alignment;
    const size_t gap = (step - reinterpret_cast<uintptr_t>(block->address) % step) % step;
    if (gap > 0 && gap + size <= block->size) insert(std::exchange(block, split(block, gap)));
  }
  const size_t rest = block->size - size;
  const bool should_split =
      kind.small || kind.expandable ? rest > 0 : rest > kLargestSmall && size < settings.max_split;
  if (should_split) insert(split(block, size));
  return block;
}

void BlockPool::release(Block* block) {
  if (!kind.splits) return merge(block);
  if (!kind.small) {
    merge_recent();
    last_freed_ = block;
    return count_inactive_split(*block, true);
  }
  block->next_recent = std::exchange(recent_[block->size / kAlignment], block);
  ++recent_count_;
  count_inactive_split(*block, true);
}

void BlockPool::merge_recent() {
  if (Block* last = std::exchange(last_freed_, nullptr)) {
    count_inactive_split(*last, false);
    merge(last);
  }
  if (recent_count_ == 0) return;
  for (Block*& head : recent_) {
    while (head != nullptr) {
      Block* block = std::exchange(head, head->next_recent);
      count_inactive_split(*block, false);
      merge(block);
    }
  }
  recent_count_ = 0;
}

void BlockPool::merge(Block* block) {
  const auto absorb_next = [](Block* first) {
    const std::unique_ptr<Block> second(first->next);
    first->size += second->size;
    first->freed_at = std::max(first->freed_at, second->freed_at);
    first->next = second->next;
    if (first->next != nullptr) first->next->previous = first;
  };
  if (block->next != nullptr && block->next->mergeable) {
    erase(block->next);
    absorb_next(block);
  }
  if (block->previous != nullptr && block->previous->mergeable) {
    block = block->previous;
    erase(block);
    absorb_next(block);
  }
  insert(block);
}

std::vector<Block*> BlockPool::free_blocks() {
  merge_recent();
  return {free_.begin(), free_.end()};
}

Segment BlockPool::remove_segment(Block* block) {
  const std::unique_ptr<Block> whole(block);
  erase(block);
  Segment segment = std::move(*block->segment);
  segments_.remove_if([&](const Segment& other) { return &other == block->segment; });
  return segment;
}

void BlockPool::insert(Block* block) {
  free_.insert(block);
  block->mergeable = true;
  count_inactive_split(*block, true);
}

void BlockPool::erase(Block* block) {
  free_.erase(block);
  block->mergeable = false;
  count_inactive_split(*block, false);
}

// Counts free memory that cannot be released, because part of its segment is in use.
void BlockPool::count_inactive_split(const Block& block, bool idle) {
  if (block.is_whole_segment() || kind.expandable) return;
  if (idle) {
    increase(stats_.inactive_split, 1);
    increase(stats_.inactive_split_bytes, block.size);
  } else {
    decrease(stats_.inactive_split, 1);
    decrease(stats_.inactive_split_bytes, block.size);
  }
}

}  // namespace npu
