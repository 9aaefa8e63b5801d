// CANN's dtypes that PyTorch lacks. Users hold them in tensors of bytes, or int4 in tensors of
// int32, and name them in an argument. For a launch, such a tensor gets a label from dtypes.inc.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

inline constexpr ScalarType kHiFloat8 = ScalarType::Bits8;
inline constexpr ScalarType kInt4 = ScalarType::Bits4x2;
inline constexpr ScalarType kFloat4E2M1 = ScalarType::Bits2x4;
inline constexpr ScalarType kFloat4E1M2 = ScalarType::Bits1x8;
inline constexpr ScalarType kE8M0 = ScalarType::Float8_e8m0fnu;

// A code is one of PyTorch's dtypes, or 256 more than one of CANN's.
std::optional<ScalarType> label_of_code(int64_t code);
ScalarType label_of(In tensor);

// The same bytes. Labels narrower than the tensor's dtype lengthen its packed dimension.
Tensor labelled(In tensor, ScalarType label);

// int4 where the tensor is int32.
inline Tensor int4_if_packed(In tensor) {
  return tensor.scalar_type() == at::kInt ? labelled(tensor, kInt4) : tensor;
}

// The dtype of the tensor that holds a result with this label.
ScalarType holder_of(ScalarType label);
int64_t elements_in_holder(ScalarType label);

// Whether the last two dimensions lie in memory in the other order.
bool is_transposed(In tensor);

// The size of a dimension in elements of this label.
c10::SymInt unpacked_size(In tensor, int64_t dim, ScalarType label);

}  // namespace npu
