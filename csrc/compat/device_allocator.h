// The statistics and settings that torch shares between device allocators.
#pragma once

#include <c10/core/AllocatorConfig.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <torch/version.h>

#include <map>

namespace npu::compat {

#if TORCH_VERSION_MINOR < 13
struct DeviceStats : c10::CachingDeviceAllocator::DeviceStats {
  std::map<c10::MempoolId_t, c10::CachingAllocator::StatArray> reserved_bytes_by_private_pools;
  int64_t num_oom_rejections = 0;
};
#else
using c10::CachingDeviceAllocator::DeviceStats;
#endif

struct DeviceAllocator : c10::DeviceAllocator {
#if TORCH_VERSION_MINOR < 10
  virtual std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) = 0;
#endif
};

// Whether a GPU allocator has already registered for torch.accelerator's allocator settings.
inline bool has_settings_hook() {
  using Config = c10::CachingAllocator::AcceleratorAllocatorConfig;
#if TORCH_VERSION_MINOR < 11
  return Config::getKeys().contains("backend");
#else
  return Config::getConfigParserHook() != nullptr;
#endif
}

}  // namespace npu::compat
