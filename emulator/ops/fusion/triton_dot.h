// The matmul of a Triton kernel's tiles.
#pragma once

#include "abi/triton_program.h"

namespace emu {

// c[m, n] += a[m, k] @ b[k, n], all contiguous, on the calling thread. T is float, double or
// triton::i32, whose sum wraps around.
template <class T>
void tile_dot(triton::i64 m, triton::i64 n, triton::i64 k, const T* a, const T* b, T* c);

}  // namespace emu
