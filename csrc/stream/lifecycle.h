// Initializing the runtime, and what becomes of it after a fork and at exit.
#pragma once

namespace npu {

// Checks the settings and initializes CANN. From then on, a forked child cannot use an NPU.
void initialize();
bool is_initialized();
bool is_in_bad_fork();

// False in such a forked child and after finalize(). CANN must not be called then, not even to free
// a resource.
bool is_alive();
void finalize() noexcept;

}  // namespace npu
