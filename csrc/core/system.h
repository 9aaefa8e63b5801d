// The visible NPUs, their chip and the launch settings. Nothing here keeps a context or allocates
// device memory.
#pragma once

#include <c10/core/Device.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "csrc/core/current_device.h"

namespace npu {

inline constexpr c10::DeviceType kNpu = c10::DeviceType::PrivateUse1;
inline constexpr DeviceIndex kMaxDevices = 32;

// Throws, with the reason, if the runtime cannot be loaded.
DeviceIndex device_count();
// Warns once and returns 0 instead of throwing. Until CANN has started, this queries only the
// driver, so that a program may still change ASCEND_RT_VISIBLE_DEVICES.
DeviceIndex device_count_or_zero() noexcept;
void check_device_index(int64_t index);

void set_current_device(DeviceIndex index);

// Makes a device the current one until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(DeviceIndex index) : previous_(current_device()) {
    set_current_device(index);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { detail::current_device_index = previous_; }

 private:
  DeviceIndex previous_;
};

struct Chip {
  std::string name;
  bool has_bfloat16;
  bool is_950;
  // Whether an overflow yields the largest finite value and sets a flag, and NaN becomes 0.
  bool saturates;
};

const Chip& chip();

struct DeviceProperties {
  int64_t total_memory;
  int64_t cube_cores;
  int64_t vector_cores;
  int64_t l2_cache_bytes;
  std::string uuid;  // 16 bytes, or empty if CANN does not report it
};

DeviceProperties device_properties(DeviceIndex index);

struct LaunchSettings {
  int queue_level;                      // TASK_QUEUE_ENABLE
  bool blocking;                        // ASCEND_LAUNCH_BLOCKING
  bool queue_per_stream;                // PER_STREAM_QUEUE
  int streams_per_pool;                 // STREAMS_PER_DEVICE
  int64_t stream_timeout_ms;            // ACL_STREAM_TIMEOUT, or -1
  int64_t device_timeout_ms;            // ACL_DEVICE_SYNC_TIMEOUT, or -1
  std::chrono::microseconds spin_time;  // how long a wait polls before it starts to sleep
};

const LaunchSettings& launch_settings();

}  // namespace npu
