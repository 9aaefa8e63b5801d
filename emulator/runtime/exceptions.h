// Reports a failed task to the program's exception callback. A task's id is its position in its
// stream.
#pragma once

#include <cstdint>

namespace emu {

class Stream;
struct Fault;

inline thread_local uint32_t last_task_of_thread = 0;

void report_exception(const Stream& stream, const Fault& fault);

}  // namespace emu
