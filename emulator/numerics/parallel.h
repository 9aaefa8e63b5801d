// A parallel loop for the emulator's own kernels.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace emu {

// Like at::parallel_for, calls run(first, last) on chunks of [0, count). at::parallel_for itself is
// inline OpenMP, for which Clang would start a second thread pool that competes with torch's.
void parallel_for(int64_t count, int64_t grain, c10::function_ref<void(int64_t, int64_t)> run);

}  // namespace emu
