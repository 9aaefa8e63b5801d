// Tensors whose elements have a CANN dtype that PyTorch lacks, such as int4 or hifloat8.
//
// Users store such elements in tensors of bytes, or int4 in tensors of int32, and name the real
// dtype in an argument. We call these the storage dtype and the logical dtype. For a launch, the
// tensor is reinterpreted as the ScalarType that abi/dtypes.inc assigns to its logical dtype.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

inline constexpr ScalarType kHiFloat8 = ScalarType::Bits8;
inline constexpr ScalarType kInt4 = ScalarType::Bits4x2;
inline constexpr ScalarType kFloat4E2M1 = ScalarType::Bits2x4;
inline constexpr ScalarType kFloat4E1M2 = ScalarType::Bits1x8;
inline constexpr ScalarType kE8M0 = ScalarType::Float8_e8m0fnu;

// The code is the value of a PyTorch ScalarType, or 256 plus the value of an aclDataType.
std::optional<ScalarType> dtype_from_code(int64_t code);

// The logical dtype that a tensor has if no argument names one.
ScalarType logical_dtype_of(In tensor);

// Views the same bytes as another dtype. A narrower dtype lengthens the packed dimension. Undefined
// and meta tensors are returned as they are.
Tensor reinterpreted(In tensor, ScalarType logical_dtype);

inline Tensor reinterpreted(In tensor) {
  return tensor.defined() ? reinterpreted(tensor, logical_dtype_of(tensor)) : tensor;
}

// The dtype of the tensor in which an output of this logical dtype is returned.
ScalarType storage_dtype_of(ScalarType logical_dtype);

// How many elements of this logical dtype fit in one element of its storage dtype.
int64_t packing_factor(ScalarType logical_dtype);

// Whether the last two dimensions are swapped in memory.
bool is_transposed(In tensor);

// The size of a dimension, counted in elements of this logical dtype.
c10::SymInt unpacked_size(In tensor, int64_t dim, ScalarType logical_dtype);

}  // namespace npu
