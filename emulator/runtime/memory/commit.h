// Turns a shortage of host memory into an error of the task that caused it.
//
// Note [Host memory runs out]
// A device may have more memory than its host, because a page is committed only when it is first
// touched. A task's operands do not tell how many pages it will touch: an attention kernel reads a
// few blocks of a mostly untouched KV cache. So a thread watches the host's memory while a task
// that might not fit is running. A kernel cannot be stopped, so when memory is about to run out,
// the watcher maps scratch memory over the pages that were uncommitted and frees them. The kernel
// finishes on the scratch memory, and the task then fails with an out-of-memory error.
#pragma once

#include <optional>
#include <string>

#include "emulator/runtime/memory/device_memory.h"

namespace emu::commit {

enum class Access : uint8_t { kRead, kWrite };

// Call this before the running task accesses a range of device memory.
void prepare_access(const DeviceMemory& memory, const void* address, size_t bytes, Access access);

// Call this before the task uses temporary host memory. If that does not fit, this returns false
// and the task will fail.
bool admit_temporary(size_t bytes);

// Call this after the task. If the host ran out of memory, it returns the error message.
std::optional<std::string> finish();

}  // namespace emu::commit
