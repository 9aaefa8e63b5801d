// Memory pools: a device's default pool, and the private pools of graphs and MemPools.
#pragma once

#include <functional>

#include "csrc/memory/block_pool.h"

namespace npu {

// A user's replacements for aclrtMalloc and aclrtFree. `allocate` returns null when out of memory.
struct CustomAllocator {
  void* (*allocate)(size_t bytes, int device, aclrtStream stream);
  void (*free)(void* address, size_t bytes, int device, aclrtStream stream);
};

struct PoolOptions {
  std::shared_ptr<const CustomAllocator> allocator;
  bool use_on_oom = false;
  bool no_split = false;
};

// Blocks never move between pools, and a private pool releases no memory while it has users.
struct MemoryPool {
  bool is_private() const { return id != c10::MempoolId_t(); }
  bool can_shrink() const { return !is_private() || users == 0; }

  template <class Visit>
  void for_each_block_pool(const Visit& visit) const {
    for (const auto& pool : block_pools) {
      if (pool) visit(*pool);
    }
  }

  c10::MempoolId_t id;
  PoolOptions options;
  bool caches = true;
  int users = 0;
  std::vector<std::unique_ptr<BlockPool>> block_pools;  // by stream id and kind
};

}  // namespace npu
