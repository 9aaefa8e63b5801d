// Fault injection through NPU_EMU_FAULT. Calls are counted across the whole process, in the order
// in which they are made.
#pragma once

#include "emulator/runtime/stream.h"

namespace emu {

// Counts an allocation of device memory, and throws if a fault is injected at that count.
void count_allocation();

// Counts an operator and submits it, with the fault that is injected at that count, if any.
void submit_counted(Stream& stream, Task* task);

}  // namespace emu
