// What the emulator's runtime library offers its operator library. Only C symbols cross between
// the two, and no exception does.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "abi/acl_types.h"
#include "emulator/runtime/settings.h"

#define EMU_EXPORT extern "C" __attribute__((visibility("default")))

namespace emu {

// A piece of work on a stream. It owns copies of its arguments and may run more than once.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // Throws std::exception for a fault of the device.
  virtual void run() = 0;
  virtual void release() noexcept { delete this; }

  virtual const char* name() const = 0;
  virtual std::string describe() const { return name(); }
  // After run(): the first element of the first result, for NPU_EMU_FAULT to damage.
  virtual std::span<char> first_result() const { return {}; }

  // Short and never blocking, so that a thread which waits for the stream may run it.
  bool light = false;

 protected:
  virtual ~Task() = default;
};

}  // namespace emu

// Null after a bad setting, which becomes the thread's last error.
EMU_EXPORT const emu::Settings* npuEmuSettings();

// Queues an operator's task and takes it over, unless the status is a failure.
EMU_EXPORT aclError npuEmuSubmit(aclrtStream stream, emu::Task* task);

// Where the host can reach the range, or null if it does not lie in one allocation of the device
// whose task this thread is running.
EMU_EXPORT char* npuEmuTranslate(const void* address, size_t bytes);

// With kernels off: a task computed the range, or skipped it so that it must read as zeros.
EMU_EXPORT void npuEmuMarkWritten(const void* address, size_t bytes);
EMU_EXPORT void npuEmuMarkSkipped(const void* address, size_t bytes);

// For the task that this thread is running: whether its results saturate, and that one did.
EMU_EXPORT bool npuEmuSaturates();
EMU_EXPORT void npuEmuNoteOverflow();

EMU_EXPORT void npuEmuSetLastError(aclError code, const char* message);
