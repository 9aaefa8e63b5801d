// FRACTAL_NZ, the layout in which the cube unit reads a matrix fastest: strips of 16 columns (32
// for one-byte elements), one after the other, each padded to a multiple of 16 rows.
//
// Note [Fractal storage]
// The format belongs to the storage, so views and `parameter.data = ...` keep it. Sizes, strides
// and offsets describe the data as if the storage were contiguous. A launch unpacks such an operand
// unless its entry reads the format, and packs it again if it was written. Copies go through a
// launch, so saved or downloaded data is always in the plain format.
#pragma once

#include "abi/acl_types.h"
#include "csrc/launch/tensors.h"

namespace npu {

// The storage of a tensor that was cast to a format. It is resizable unless the format is fractal.
struct FormattedStorage final : c10::StorageImpl {
  FormattedStorage(In model, aclFormat format);

  // {matrices, strips, padded rows, columns of a strip}
  std::array<int64_t, 4> fractal_sizes() const;

  aclFormat format;
  at::DimVector sizes;
  ScalarType dtype;
};

inline const FormattedStorage* formatted_storage(In tensor) {
  return dynamic_cast<const FormattedStorage*>(tensor.storage().unsafeGetStorageImpl());
}

inline bool is_fractal(In tensor) {
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  return storage && !storage.resizable() && formatted_storage(tensor) != nullptr;
}

// Whether the tensor covers all of its fractal storage, with its matrices transposed or not.
bool is_whole_fractal(In tensor);
bool is_whole_fractal_matrix(In tensor);

c10::Storage unpack(const c10::StorageImpl& fractal);
void pack(const c10::StorageImpl& fractal, const c10::Storage& plain);

// Returns a fractal copy, whatever torch.npu.config allows, for entries that accept no other
// format.
Tensor to_fractal(In tensor);

// Converts the storage to the plain format in place, which affects every tensor that shares it.
void make_plain(In fractal);

}  // namespace npu
