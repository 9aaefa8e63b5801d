// What the runtime offers a task of another library while it runs.
#pragma once

#include "emulator/runtime/services.h"

// The stream whose task this thread is running.
EMU_EXPORT const void* npuEmuRunningStream();

// A task that waits must give up when its stream is aborted. Any thread may ask.
EMU_EXPORT bool npuEmuIsCancelled(const void* stream);

// Like npuEmuTranslate, for a range that the task only reads. See Note [Host memory runs out].
EMU_EXPORT char* npuEmuTranslateInput(const void* address, size_t bytes);

// Zeroes a range without committing its untouched pages. False, with nothing done, if it has none.
EMU_EXPORT bool npuEmuZeroSparsely(const void* address, size_t bytes);

// False if the host has no memory for a temporary of this size. The task then fails, and says so.
EMU_EXPORT bool npuEmuAdmitTemporary(size_t bytes);
