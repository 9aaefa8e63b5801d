// Entries that run generated kernels. Only the emulator has them.
#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

// `tensors` holds the host addresses of the inputs, followed by those of the outputs.
using CompiledFunction = void(void* const* tensors, const int64_t* numbers);

NPU_EMU(RunCompiled, int64_t function, const aclTensorList* inputs, const aclIntArray* numbers,
        INOUT const aclTensorList* results);

// `code` holds the instructions of bytecode.h. All tensors have one shape.
NPU_EMU(RunBytecode, const aclIntArray* code, const aclTensorList* inputs,
        OUT const aclTensorList* results);

// The storage of a Triton kernel's pointer argument. See Note [Tagged pointers].
struct TritonStorage {
  int64_t start;  // a device address
  int64_t bytes;
  int64_t is_written;
};

// Pointer arguments beyond this many have tag 0.
inline constexpr size_t kMaxTritonTag = 255;

// `kernel` is the address of a triton::Kernel, and `grid` has three positive counts. `arguments`
// becomes triton::Program::arguments, and `storages` holds a TritonStorage for each tag from 1.
// The tensors are the views that the caller passed, which the kernel reaches through its pointers.
NPU_EMU(RunTriton, const char* name, int64_t kernel, const aclIntArray* grid,
        const aclIntArray* arguments, const aclIntArray* storages, const aclTensorList* inputs,
        INOUT const aclTensorList* results);

}  // namespace aclnn
