// Reads the HCCL environment variables, under their current or older names.
#include "csrc/distributed/settings.h"

#include "csrc/cann/environment.h"

namespace npu::hccl {
namespace {

// Returns the name if that variable is set, and otherwise the older name without TORCH_.
const char* newer_or_older(const char* name) {
  return environment::text(name).empty() ? name + std::string_view("TORCH_").size() : name;
}

}  // namespace

Settings Settings::read() {
  using namespace environment;
  const int handling =
      choice(newer_or_older("TORCH_HCCL_ASYNC_ERROR_HANDLING"), {"0", "1", "2", "3"}).value_or(1);
  const bool blocking = flag(newer_or_older("TORCH_HCCL_BLOCKING_WAIT"));
  return {
      .blocking_wait = blocking,
      .aborts_on_failure = blocking || handling == 1 || handling == 2,
      .exits_on_failure = !blocking && (handling == 1 || handling == 3),
      .desync_debug = flag(newer_or_older("TORCH_HCCL_DESYNC_DEBUG")),
      .erases_streams = choice("MULTI_STREAM_MEMORY_REUSE", {"0", "1", "2", "3"}) != 0,
      .pair_buffer_megabytes =
          number("P2P_HCCL_BUFFSIZE", 0, INT32_MAX, "a number of megabytes").value_or(20),
      .rank_table = text("RANK_TABLE_FILE"),
  };
}

}  // namespace npu::hccl
