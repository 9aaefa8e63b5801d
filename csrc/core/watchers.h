// The tools that follow launches. While none does, a launch pays for one load.
#pragma once

#include <atomic>
#include <string_view>

namespace npu {

enum Watcher : unsigned { kProfiler = 1, kLog = 2, kFlops = 4, kFaultSites = 8, kChecker = 16 };

[[gnu::visibility("default")]] inline std::atomic<unsigned> watchers = 0;

inline bool is_watched(unsigned by = ~0U) {
  return (watchers.load(std::memory_order_relaxed) & by) != 0;
}

inline void set_watcher(Watcher watcher, bool on) {
  on ? watchers.fetch_or(watcher) : watchers.fetch_and(~watcher);
}

// Tells `torch-npu check` of what a card would do slowly. That runs Python, so no lock of the
// allocator's may be held.
using NoticeListener = void (*)(const char* kind, std::string_view name, std::string_view detail);
[[gnu::visibility("default")]] inline std::atomic<NoticeListener> notice_listener = nullptr;

inline void notice(const char* kind, std::string_view name, std::string_view detail = "") {
  if (const NoticeListener listener = notice_listener.load(std::memory_order_relaxed))
      [[unlikely]] {
    listener(kind, name, detail);
  }
}

}  // namespace npu
