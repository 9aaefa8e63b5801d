// For a task of another library that waits, and must give up when its stream is aborted.
#pragma once

#include "emulator/runtime/services.h"

// The stream whose task this thread is running.
EMU_EXPORT const void* npuEmuRunningStream();

// Any thread may ask.
EMU_EXPORT bool npuEmuIsCancelled(const void* stream);
