#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace emu {

// at::parallel_for, on torch's own threads whichever the compiler is. Torch's is inline OpenMP,
// for which Clang would start a second runtime that fights torch's for the cores.
void parallel_for(int64_t count, int64_t grain, c10::function_ref<void(int64_t, int64_t)> run);

}  // namespace emu
