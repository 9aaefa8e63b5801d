// The statistics of pinned memory, by the names that they have in later releases.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <torch/version.h>

namespace npu::compat {

struct HostAmounts {
  at::Stat allocations, allocated_bytes, active_requests, active_bytes;
};

inline HostAmounts amounts_of(const at::HostStats& stats) {
#if TORCH_VERSION_MINOR < 10
  return {stats.segment, stats.reserved_bytes, stats.allocation, stats.allocated_bytes};
#else
  return {stats.allocations, stats.allocated_bytes, stats.active_requests, stats.active_bytes};
#endif
}

}  // namespace npu::compat
