// Torch's caching host allocator, with the same interface on all releases.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <torch/version.h>

#include <functional>
#include <map>

#include "csrc/compat/pool_id.h"

namespace npu::compat {

// Older releases round every block up to a power of two, and cache it.
inline constexpr bool kLimitsPinnedBlocks = TORCH_VERSION_MINOR >= 13;

template <class Stream, class Event>
class HostCache : public at::CachingHostAllocatorImpl<Stream, Event> {
  using Base = at::CachingHostAllocatorImpl<Stream, Event>;

#if TORCH_VERSION_MINOR >= 13
  // Torch's version takes any block in the size's bucket, but a block that was not rounded up may
  // be too small.
  at::HostBlock<Stream>* get_free_block(size_t bytes, typename Base::BlockPool& pool) override {
    const size_t index = this->size_index(bytes);
    const std::lock_guard lock(pool.free_list_[index].mutex_);
    auto& list = pool.free_list_[index].list_;
    const auto found = std::find_if(list.rbegin(), list.rend(),
                                    [&](const auto* block) { return block->size_ >= bytes; });
    if (found == list.rend()) return nullptr;
    at::HostBlock<Stream>* block = *found;
    list.erase(std::next(found).base());
    block->allocated_ = true;
    this->stats_.active_bucket_stats[index].increase(1);
    this->stats_.active_bytes_bucket_stats[index].increase(block->size_);
    return block;
  }
#else
  virtual size_t pinned_max_round_threshold() const = 0;
  virtual size_t pinned_max_cached_size() const = 0;
#endif

#if TORCH_VERSION_MINOR < 11
  // These releases have no host memory pools for graphs. A replay still reads the blocks that were
  // allocated during capture, so we delay freeing them until the graph is released.
 public:
  void begin_allocate_to_pool(c10::MempoolId_t pool, std::function<bool(c10::Stream)> is_captured) {
    const std::lock_guard lock(mutex_);
    captures_[pool] = std::move(is_captured);
  }

  void end_allocate_to_pool(c10::MempoolId_t pool) {
    const std::lock_guard lock(mutex_);
    captures_.erase(pool);
  }

  void release_pool(c10::MempoolId_t pool) {
    const std::lock_guard lock(mutex_);
    for (const auto& [block, hold] : held_) {
      if (hold.pool == pool && hold.is_freed) Base::free(block);
    }
    std::erase_if(held_, [pool](const auto& item) { return item.second.pool == pool; });
  }

  std::pair<void*, void*> allocate(size_t bytes) override {
    const auto address_and_block = Base::allocate(bytes);
    const std::lock_guard lock(mutex_);
    for (const auto& [pool, is_captured] : captures_) {
      if (is_captured(get_current_stream())) held_[address_and_block.second] = {pool};
    }
    return address_and_block;
  }

  void free(void* block) override {
    std::unique_lock lock(mutex_);
    if (const auto found = held_.find(block); found != held_.end()) {
      found->second.is_freed = true;
      return;
    }
    lock.unlock();
    Base::free(block);
  }

 private:
  struct Hold {
    c10::MempoolId_t pool;
    bool is_freed = false;
  };

  virtual Stream get_current_stream() const = 0;
  virtual bool stream_is_capturing(Stream stream) const = 0;

  std::mutex mutex_;
  std::map<c10::MempoolId_t, std::function<bool(c10::Stream)>> captures_;
  std::map<void*, Hold> held_;
#endif
};

}  // namespace npu::compat
