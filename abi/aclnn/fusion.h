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

}  // namespace aclnn
