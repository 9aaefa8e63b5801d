// The allocator's settings, from PYTORCH_NPU_ALLOC_CONF. docs/memory.md describes the keys.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace npu {

inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

struct AllocatorSettings {
  // Returns a copy with the text's keys applied. Throws an error that names an invalid key or
  // value.
  AllocatorSettings with(const std::string& text, const std::string& source) const;

  bool caches = true;  // PYTORCH_NO_NPU_MEMORY_CACHING
  bool expandable = false;
  bool gigabyte_pages = false;
  bool lazy_reclaim = false;
  bool rejects_early = false;
  bool unlocks_for_cann = false;
  size_t max_split = SIZE_MAX;
  size_t max_non_split_rounding = 20 * kMiB;
  size_t large_segment = 0;  // 0 where the key was not given
  size_t mapped_segment = 0;
  size_t base_alignment = 16 << 10;
  double garbage_threshold = 0;
  double memory_fraction = 1;
  std::map<size_t, size_t> divisions;  // keyed by the smallest request that each applies to

  bool pinned_background_thread = false;
  bool pinned_expandable = false;
  bool pinned_registered = false;
  size_t pinned_largest_rounded = SIZE_MAX;
  size_t pinned_largest_cached = SIZE_MAX;
  size_t pinned_reserve = 0;

  std::string text;
};

// Reads the environment on first use. The reference stays valid after a change.
const AllocatorSettings& allocator_settings();
void change_allocator_settings(const std::string& text);

}  // namespace npu
