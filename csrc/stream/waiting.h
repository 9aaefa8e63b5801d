// How the host waits for a device.
//
// Note [Waiting]
// CANN's blocking calls cannot be interrupted, and each timeout writes an error to CANN's log. So a
// wait polls, which lets it check for Ctrl-C and for its own timeout. It releases the GIL
// meanwhile, and the caller must hold none of the runtime's locks.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <chrono>
#include <string_view>

#include "csrc/core/hooks.h"
#include "csrc/core/task_queue.h"

namespace npu {

class Device;

enum class SyncDebugMode : uint8_t { kQuiet, kWarn, kError };
extern std::atomic<SyncDebugMode> sync_debug_mode;

// Warns or throws, according to sync_debug_mode, before an implicit synchronization.
void check_sync_debug_mode(std::string_view caller);

class Wait {
 public:
  struct Limit {
    int64_t milliseconds;  // -1 for none
    const char* setting;
  };

  static constexpr Limit kNoLimit{-1, ""};
  static Limit stream_limit();
  static Limit device_limit();

  // Sets the device's `wait_was_abandoned` if the wait times out or is interrupted.
  Wait(std::string_view caller, Limit limit, Device& device);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  void until_issued(Submission submission);
  void until(c10::function_ref<bool()> is_done);
  // The timeout, in milliseconds, for one blocking call of CANN within this wait.
  int32_t slice() const;

 private:
  void check();

  std::string_view caller_;
  Limit limit_;
  Device& device_;
  std::chrono::steady_clock::time_point deadline_;
  const Interpreter* interpreter_;
  void* thread_state_;
};

}  // namespace npu
