// The environment's settings for process groups, read when a group is made.
#pragma once

#include <cstdint>
#include <string>

namespace npu::hccl {

struct Settings {
  static Settings read();

  bool blocking_wait;
  bool aborts_on_failure;
  bool exits_on_failure;
  bool desync_debug;
  bool erases_streams;  // see Note [Collectives and memory]
  int64_t pair_buffer_megabytes;
  std::string rank_table;
};

}  // namespace npu::hccl
