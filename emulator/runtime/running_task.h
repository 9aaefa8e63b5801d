// Functions that the runtime exports for another library's task to call while it runs.
#pragma once

#include "emulator/runtime/services.h"

// Returns the stream whose task this thread is running, or null.
EMU_EXPORT const void* npuEmuRunningStream();

// A task that blocks must poll this, and return when its stream is aborted. Any thread may call it.
EMU_EXPORT bool npuEmuIsCancelled(const void* stream);

// Like npuEmuTranslate, for a range that the task only reads. See Note [Host memory runs out].
EMU_EXPORT char* npuEmuTranslateInput(const void* address, size_t bytes);

// Like npuEmuTranslate, for any thread that works for the stream's running task. Nothing watches
// the pages that it then commits, so it should ask now and then whether the host has any left.
EMU_EXPORT char* npuEmuTranslateOnStream(const void* stream, const void* address, size_t bytes);
EMU_EXPORT bool npuEmuIsHostMemoryExhausted();

// Zeroes a range without committing its untouched pages. If it has no such pages, this does nothing
// and returns false.
EMU_EXPORT bool npuEmuZeroSparsely(const void* address, size_t bytes);

// Returns false if the host has no memory for a temporary of this size. The task then fails with an
// out-of-memory error.
EMU_EXPORT bool npuEmuAdmitTemporary(size_t bytes);
