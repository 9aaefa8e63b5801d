// FRACTAL_NZ, the layout in which the cube unit reads a matrix fastest: strips of 16 columns (32
// for one-byte elements), one after the other, each padded to a multiple of 16 rows.
//
// Note [Fractal storage]
// The format belongs to the storage, so views and `parameter.data = ...` keep it. Sizes, strides
// and offsets describe the bytes as they would lie in a contiguous tensor. A launch unpacks such an
// operand unless its entry reads the format, and packs it again if it was written. Copies go
// through a launch, so what is saved or downloaded is always plain.
#pragma once

#include "abi/acl_types.h"
#include "csrc/launch/tensors.h"

namespace npu {

// The storage of a tensor that was cast. Only a fractal one is not resizable.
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

// All of a fractal tensor, with its matrices transposed or not.
bool is_whole_fractal(In tensor);
bool is_whole_fractal_matrix(In tensor);

c10::Storage unpack(const c10::StorageImpl& fractal);
void pack(const c10::StorageImpl& fractal, const c10::Storage& plain);

// A fractal copy, whatever torch.npu.config allows, for the entries that read nothing else.
Tensor to_fractal(In tensor);

// For good, and for every tensor that shares the storage.
void make_plain(In fractal);

}  // namespace npu
