// The floating-point operations of the cube unit: products, convolutions and flash attention.
#pragma once

#include <c10/macros/Export.h>

#include <cstdint>

namespace npu {

struct Launches {
  int64_t count = 0;
  int64_t flops = 0;
};

// This thread's, while they were watched.
C10_EXPORT Launches& launches_of_thread();

namespace detail {
struct Request;
void count_launch(const Request& request);
}  // namespace detail

}  // namespace npu
