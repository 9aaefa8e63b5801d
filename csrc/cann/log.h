// The log that TORCH_NPU_LOGS turns on. It goes to stderr.
#pragma once

#include <c10/util/StringUtil.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace npu::log {

enum Topic : uint8_t {
  kMemory,
  kDispatch,
  kDispatchTime,
  kSilent,
  kRecovery,
  kOpPlugin,
  kShmem,
  kEnv,
  kAcl,
  kAclGraph,
  kTopics,
};
enum Level : uint8_t { kOff, kError, kInfo, kDebug };

// Reads the log's settings once, before CANN is loaded. Throws if one is invalid.
void configure();
Topic topic_named(std::string_view name);

extern std::array<Level, kTopics> levels;
inline bool is_on(Topic topic, Level level) { return levels[topic] >= level; }

void write_line(Topic topic, Level level, const std::string& text);

template <class... Parts>
void write(Topic topic, Level level, const Parts&... parts) {
  if (is_on(topic, level)) [[unlikely]] {
    write_line(topic, level, c10::str(parts...));
  }
}

// The local time, as the log and error codes show it.
std::string timestamp();

}  // namespace npu::log
