// Counts the floating-point operations of the cube unit: matmuls, convolutions and flash attention.
#pragma once

#include <c10/macros/Export.h>

#include <atomic>
#include <cstdint>

namespace npu {

// The process's counts, which grow only while Observer::kFlops is on.
struct FlopCounter {
  void add(int64_t flops);

  std::atomic<int64_t> total = 0;
  std::atomic<int64_t> recorded = 0;  // leaves out what ran during a pause
  std::atomic<bool> is_paused = false;
};

extern FlopCounter flop_counter;

struct Launches {
  int64_t count = 0;
  int64_t flops = 0;
};

// This thread's launches so far, counted only while the FLOP counter or the checker observes them.
C10_EXPORT Launches& launches_of_thread();

namespace detail {
struct Request;
void count_launch(const Request& request);
}  // namespace detail

}  // namespace npu
