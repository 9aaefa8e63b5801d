// Functions that the emulator's runtime library exports for its other libraries. They are C
// symbols, and throw no exceptions.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "abi/acl_types.h"
#include "emulator/runtime/settings.h"

#define EMU_EXPORT extern "C" __attribute__((visibility("default")))

namespace emu {

// A unit of work on a stream. It owns copies of its arguments and may run more than once.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // Throws std::exception to report a device fault.
  virtual void run() = 0;
  virtual void release() noexcept { delete this; }

  virtual const char* name() const = 0;
  virtual std::string describe() const { return name(); }
  // After run(), returns the first element of the first output, which NPU_EMU_FAULT may corrupt.
  virtual std::span<char> first_result() const { return {}; }

  // A light task is short and never blocks, so a thread that waits for the stream may run it.
  bool light = false;

 protected:
  virtual ~Task() = default;
};

}  // namespace emu

// Returns null if a setting is invalid, and sets the thread's last error.
EMU_EXPORT const emu::Settings* npuEmuSettings();

// Queues an operator's task. On success, the stream takes ownership of it.
EMU_EXPORT aclError npuEmuSubmit(aclrtStream stream, emu::Task* task);

// Returns the host address of a device range, or null unless the range lies within one allocation
// on the running task's device.
EMU_EXPORT char* npuEmuTranslate(const void* address, size_t bytes);

// With kernels off, these record that a task wrote the range, or that it skipped the write so that
// the range must read as zeros.
EMU_EXPORT void npuEmuMarkWritten(const void* address, size_t bytes);
EMU_EXPORT void npuEmuMarkSkipped(const void* address, size_t bytes);

// Whether the running task's outputs saturate on overflow, and a way to record that one did.
EMU_EXPORT bool npuEmuSaturates();
EMU_EXPORT void npuEmuNoteOverflow();

EMU_EXPORT void npuEmuSetLastError(aclError code, const char* message);
