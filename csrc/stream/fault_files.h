// Writes a file for each kernel that fails, for `torch-npu check`. The file is written at once,
// since the process may be killed before anything waits for that kernel.
#pragma once

#include <string>

#include "csrc/stream/stream.h"

namespace npu {

// Turns the files on. Their names are the prefix, a number and ".fault". Each holds the operator's
// name and, on a second line, the site of its launch, or is empty if those are unknown. A file that
// ends in ".cause" instead says what went wrong. If a file cannot be written, the file `marker` is
// deleted. This needs track_launches().
void log_faults(std::string prefix, std::string marker);

// Called by CANN's exception callback, with CANN's ids of the device and the stream.
void log_fault(uint32_t device, uint32_t stream_id, const std::string& cause);

// Called after a launch. While faults are logged, waits briefly for the kernel, since the program
// might exit before it has run. A failure is still thrown by the program's next wait.
void await_logged_launch(Stream stream, const char* name, const std::string& site);

}  // namespace npu
