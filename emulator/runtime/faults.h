// NPU_EMU_FAULT. Calls are counted over the whole process, in the order in which they are made.
#pragma once

#include "emulator/runtime/stream.h"

namespace emu {

// Counts an allocation of device memory, and throws if it is to fail.
void count_allocation();

// Counts an operator, and submits it with the fault that it is to have.
void submit_counted(Stream& stream, Task* task);

}  // namespace emu
