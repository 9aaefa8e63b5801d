// Aliases: tensors that share a storage without autograd knowing. They are much cheaper than views.
#pragma once

#include "csrc/launch/tensors.h"

namespace npu {

inline Tensor tensor_over(c10::Storage storage, IntArrayRef sizes, IntArrayRef strides,
                          int64_t offset, ScalarType dtype) {
  auto alias = at::detail::make_tensor<c10::TensorImpl>(
      c10::TensorImpl::VIEW, std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(dtype));
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return alias;
}

// An alias with another shape or a dtype of equal size, and with no conjugate or negative bit.
inline Tensor alias_of(In tensor, IntArrayRef sizes, IntArrayRef strides, ScalarType dtype) {
  return tensor_over(tensor.storage(), sizes, strides, tensor.storage_offset(), dtype);
}

// Reinterprets the elements as a plain dtype of the same size.
inline Tensor as_integers(In tensor) {
  constexpr std::array kBySize{at::kChar, at::kShort, at::kInt, at::kLong, at::kComplexDouble};
  return alias_of(tensor, tensor.sizes(), tensor.strides(),
                  kBySize[std::countr_zero(tensor.itemsize())]);
}

// An alias of `storage` with the sizes, strides, offset, dtype and bits of `model`.
inline Tensor same_view_of(const c10::Storage& storage, In model) {
  Tensor view = tensor_over(storage, model.sizes(), model.strides(), model.storage_offset(),
                            model.scalar_type());
  view._set_conj(model.is_conj());
  view._set_neg(model.is_neg());
  return view;
}

}  // namespace npu
