// Keeping the device's pages within the host's memory.
//
// Note [Host memory runs out]
// A device may be larger than its host, since a page is committed only when it is first touched.
// A task's operands do not say how many that will be: an attention kernel reads a few blocks of a
// KV cache that is mostly untouched. So while a task that might not fit is running, a thread
// watches the host's memory. A kernel cannot be stopped, so when memory is about to run out, the
// watcher maps scratch memory over the pages that were uncommitted and gives them back. The kernel
// runs to its end on that, and the task then fails as out of memory.
#pragma once

#include <optional>
#include <string>

#include "emulator/runtime/memory/device_memory.h"

namespace emu::commit {

enum class Access : uint8_t { kRead, kWrite };

// Before this thread's task touches a range of the device's memory.
void announce(const DeviceMemory& memory, const void* address, size_t bytes, Access access);

// Before it allocates temporary memory on the host. If that does not fit, the task has failed.
bool admit_temporary(size_t bytes);

// After the task. Says why it failed, if the host ran out of memory.
std::optional<std::string> finish();

}  // namespace emu::commit
