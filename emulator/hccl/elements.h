// HCCL's data types: which chips support them, and how they are reduced.
#pragma once

#include <optional>
#include <string>

#include "abi/hccl_types.h"

namespace emu::hccl {

// Throws unless the chip can transfer the type or, if an operation is given, reduce it.
void check_type(HcclDataType type, std::optional<HcclReduceOp> operation);

size_t size_of(HcclDataType type);
const char* name_of(HcclReduceOp operation);
// Returns text such as "12 x float32".
std::string describe(uint64_t count, HcclDataType type);

// Whether the data is really transferred. With kernels off, only small integer buffers are.
bool is_transferred(uint64_t count, HcclDataType type);

// Reduces two buffers elementwise. `result` may alias one of the operands.
void combine(HcclReduceOp operation, HcclDataType type, const char* left, const char* right,
             char* result, size_t count);

}  // namespace emu::hccl
