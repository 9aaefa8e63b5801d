// Maps each C parameter type of an aclnn operator to the ATen types that can be passed for it.
#pragma once

#include <c10/util/MaybeOwned.h>

#include <span>
#include <string_view>

#include "abi/aclnn_entry.h"
#include "csrc/launch/tensors.h"

namespace npu {

// A type-erased argument: a plain value, or the address and length of an array of ATen objects.
struct Argument {
  template <class T>
  static Argument of_array(const T* items, size_t count) {
    return {aclnn::to_word(items), count};
  }
  template <class T>
  std::span<const T> items() const {
    return {aclnn::from_word<const T*>(word), count};
  }

  aclnn::Word word = 0;
  size_t count = 0;
};

// ACL_DT_UNDEFINED if CANN has no such type.
inline aclDataType acl_dtype(ScalarType dtype) {
  switch (dtype) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  case ScalarType::torch:                  \
    return acl;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
    default:
      return ACL_DT_UNDEFINED;
  }
}

// NOLINTBEGIN(google-explicit-constructor): these exist to convert
template <class Parameter, aclnn::Kind = aclnn::kind_of<Parameter>()>
struct Passed : Argument {
  Passed(Parameter value) : Argument{aclnn::to_word(value)} {}
};

template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kTensor> : Argument {
  Passed(std::nullopt_t) {}
  Passed(In tensor) : Argument(tensor.defined() ? of_array(&tensor, 1) : Argument()) {}
  Passed(MaybeIn tensor) : Argument(is_given(tensor) ? of_array(&*tensor, 1) : Argument()) {}
  Passed(const c10::MaybeOwned<Tensor>& tensor) : Passed(*tensor) {}
};

template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kScalar> : Argument {
  Passed(const Scalar& value) : Argument(of_array(&value, 1)) {}
  Passed(const std::optional<Scalar>& value)
      : Argument(value ? of_array(&*value, 1) : Argument()) {}
};

template <class Item>
struct PassedArray : Argument {
  PassedArray(std::nullopt_t) {}
  PassedArray(c10::OptionalArrayRef<Item> items) {
    if (items) static_cast<Argument&>(*this) = PassedArray(*items);
  }
  // An empty array is still an array, so it must not look like null.
  template <std::convertible_to<c10::ArrayRef<Item>> Items>
  PassedArray(const Items& items) : Argument(of_array(items.data(), items.size())) {
    if (count == 0) word = 1;
  }
};

template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kTensorList> : PassedArray<Tensor> {
  using PassedArray::PassedArray;
};
template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kScalarList> : PassedArray<Scalar> {
  using PassedArray::PassedArray;
};
template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kIntArray> : PassedArray<int64_t> {
  using PassedArray::PassedArray;
};
template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kBoolArray> : PassedArray<bool> {
  using PassedArray::PassedArray;
};

template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kText> : Argument {
  Passed(std::string_view text) : Argument(of_array(text.data(), text.size())) {}
};

template <class Parameter>
struct Passed<Parameter, aclnn::Kind::kDataType> : Argument {
  Passed(ScalarType dtype) : Argument{aclnn::to_word(acl_dtype(dtype))} {}
};
// NOLINTEND(google-explicit-constructor)

}  // namespace npu
