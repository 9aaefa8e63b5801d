// For `torch-npu check`: a file for each kernel that fails, written at once, since the process may
// be killed before anything waits for that kernel.
#pragma once

#include <string>

#include "csrc/stream/stream.h"

namespace npu {

// The files are PREFIX, a number and ".fault". Each holds the operator's name and, on a second
// line, the site of its launch, or is empty if they are unknown. If one cannot be written, the
// file `marker` is deleted. This needs track_launches().
void log_faults(std::string prefix, std::string marker);

// From CANN's exception callback, with its ids of the device and the stream.
void log_fault(uint32_t device, uint32_t stream_id);

// After a launch, while faults are logged: lets the kernel run before the program goes on, and
// perhaps ends. A failure is still thrown by the program's next wait.
void await_logged_launch(Stream stream, const char* name, const std::string& site);

}  // namespace npu
