// HCCL's element types: which chips take them, and their arithmetic.
#pragma once

#include <optional>
#include <string>

#include "abi/hccl_types.h"

namespace emu::hccl {

// Throws unless the chip can move the type, or reduce it with the operation.
void check_type(HcclDataType type, std::optional<HcclReduceOp> operation);

size_t size_of(HcclDataType type);
const char* name_of(HcclReduceOp operation);
// As in "12 x float32".
std::string describe(uint64_t count, HcclDataType type);

// With kernels off, only a few integers are moved.
bool is_carried(uint64_t count, HcclDataType type);

// The result may be one of the operands.
void combine(HcclReduceOp operation, HcclDataType type, const char* left, const char* right,
             char* result, size_t count);

}  // namespace emu::hccl
