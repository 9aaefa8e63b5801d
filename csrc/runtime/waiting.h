// How the host waits for a device.
//
// Note [Waiting]
// CANN's waits cannot be interrupted. So a wait first gives CANN a short time limit, and after that
// polls, which lets it notice Ctrl-C and its own limit. No lock of ours may be held meanwhile.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <chrono>
#include <string_view>

#include "csrc/cann/acl_runtime_types.h"
#include "csrc/runtime/task_queue.h"

namespace npu {

// From the bindings.
struct Interpreter {
  void* (*release)();  // the interpreter's lock, if this thread holds it
  void (*resume)(void* released);
  void (*throw_if_interrupted)();
};

void set_interpreter(const Interpreter* interpreter);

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

  static Limit stream_limit();
  static Limit device_limit();

  // `abandoned` is set if the wait ends with the work still undone.
  Wait(std::string_view caller, Limit limit, std::atomic<bool>& abandoned);
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  // Also throws what an earlier task of that queue threw.
  void until_issued(Submission submission);
  // `synchronize` takes a time limit in milliseconds.
  void until_done(c10::function_ref<aclError(int32_t)> synchronize,
                  c10::function_ref<bool()> is_done);

 private:
  int32_t slice() const;
  void check();

  std::string_view caller_;
  Limit limit_;
  std::atomic<bool>& abandoned_;
  std::chrono::steady_clock::time_point deadline_;
  const Interpreter* interpreter_;
  void* released_;
};

}  // namespace npu
