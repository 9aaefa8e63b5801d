// How the host waits for a device.
//
// Note [Waiting]
// CANN's waits cannot be interrupted, and one that runs out of time is an error in CANN's log. So a
// wait polls, which lets it notice Ctrl-C and its own limit. No lock of ours may be held meanwhile.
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

// For a wait that the user did not ask for: warns or throws as that mode says.
void announce_synchronization(std::string_view caller);

class Wait {
 public:
  struct Limit {
    int64_t milliseconds;  // -1 for none
    const char* setting;
  };

  static constexpr Limit kNoLimit{-1, ""};
  static Limit stream_limit();
  static Limit device_limit();

  // The device's `wait_was_abandoned` is set if the wait ends with the work still undone.
  Wait(std::string_view caller, Limit limit, Device& device);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  void until_issued(Submission submission);
  void until(c10::function_ref<bool()> is_done);
  // How many milliseconds a call that blocks may take.
  int32_t slice() const;

 private:
  void check();

  std::string_view caller_;
  Limit limit_;
  Device& device_;
  std::chrono::steady_clock::time_point deadline_;
  const Interpreter* interpreter_;
  void* released_;
};

}  // namespace npu
