// How a kernel is defined. It is a function of the declared parameters, as ATen's CPU types:
//
//   KERNEL(Add, [](In self, In other, const Scalar& alpha, Out out) {
//     at::cpu::add_out(out, self, other, alpha);
//   });
//
// An absent tensor is undefined, and an absent array is empty. A kernel writes into its outputs and
// throws for what would be a fault on the card.
#pragma once

#include <ATen/CPUFunctions.h>
#include <ATen/Functions.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>
#include <utility>

#include "emulator/opapi/operator.h"
#include "emulator/opapi/temporaries.h"

#define KERNEL(name, ...)                                \
  static constexpr auto compute_##name = +(__VA_ARGS__); \
  extern constinit const ::emu::Kernel kernel_##name =   \
      ::emu::make_kernel<compute_##name, decltype(::aclnn::name)>(compute_##name)

// Defines Inplace<name>: the kernel of <name>, with its first operand as the output.
#define IN_PLACE(name)                                                \
  extern constinit const ::emu::Kernel kernel_Inplace##name {         \
    [](::emu::Value* arguments) {                                     \
      arguments[::aclnn::Inplace##name.kKinds.size()] = arguments[0]; \
      kernel_##name.compute(arguments);                               \
    }                                                                 \
  }

namespace emu {

using at::IntArrayRef;
using at::Scalar;
using at::ScalarType;
using at::Tensor;
using at::TensorList;
using In = const Tensor&;
using Out = Tensor&;
using Bools = c10::ArrayRef<bool>;
using Scalars = c10::ArrayRef<Scalar>;

inline ScalarType scalar_type(aclDataType dtype) {
  switch (dtype) {
#define ACL_DTYPE(acl, torch, bytes, name) \
  case acl:                                \
    return ScalarType::torch;
#include "abi/dtypes.inc"
#undef ACL_DTYPE
    default:
      TORCH_CHECK(false, "data type ", dtype, " is unknown");
  }
}

inline std::optional<Tensor> if_defined(In tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

// The card's vector unit computes 16-bit floats in float32.
inline Tensor widened(In tensor) {
  const bool narrow = tensor.defined() && c10::isReducedFloatingType(tensor.scalar_type());
  return narrow ? converted(tensor, at::kFloat) : tensor;
}

// Copies a computed value into an output, if the caller asked for that output.
inline void store(In result, In value) {
  if (!result.defined() || result.numel() == 0) return;
  TORCH_CHECK(result.sizes() == value.sizes(), "a result has the shape ", result.sizes(),
              " instead of ", value.sizes());
  result.copy_(value);
}

inline void store(In first, In second, const std::tuple<Tensor, Tensor>& values) {
  store(first, std::get<0>(values));
  store(second, std::get<1>(values));
}

// Like store(), but a full reduction may be given an output of any shape with one element.
inline void store_reduced(In result, In value) {
  store(result, result.numel() == 1 && value.numel() == 1 ? value.view(result.sizes()) : value);
}

// Checks that the indices lie in [0, limit) and returns them as int64, for ATen kernels that do not
// check their own.
inline Tensor checked_indices(In indices, int64_t limit) {
  if (indices.numel() == 0) return indices.to(at::kLong);
  const auto [least, most] = at::aminmax(indices);
  TORCH_CHECK(least.item<int64_t>() >= 0 && most.item<int64_t>() < limit,
              "an index is out of range for size ", limit);
  return indices.to(at::kLong).contiguous();
}

// Converts outputMask, which says which of a backward operator's three gradients are wanted.
inline std::array<bool, 3> gradient_mask(Bools wanted) {
  TORCH_CHECK(wanted.size() == 3, "outputMask has ", wanted.size(), " entries instead of 3");
  return {wanted[0], wanted[1], wanted[2]};
}

namespace detail {

template <class T>
struct Decoder {
  static constexpr Kind kKind = aclnn::kind_of<T>();
  static T get(Value value) { return aclnn::from_word<T>(value.word); }
};

template <class T, Kind kOwnKind>
struct ObjectDecoder {
  static constexpr Kind kKind = kOwnKind;
  static T& get(Value value) { return *aclnn::from_word<T*>(value.word); }
};

template <class Array, Kind kOwnKind>
struct ArrayDecoder {
  static constexpr Kind kKind = kOwnKind;
  static Array get(Value value) {
    return Array(aclnn::from_word<const typename Array::value_type*>(value.word), value.size);
  }
};

// clang-format off
template <> struct Decoder<Tensor> : ObjectDecoder<Tensor, Kind::kTensor> {};
template <> struct Decoder<Scalar> : ObjectDecoder<Scalar, Kind::kScalar> {};
template <> struct Decoder<TensorList> : ArrayDecoder<TensorList, Kind::kTensorList> {};
template <> struct Decoder<Scalars> : ArrayDecoder<Scalars, Kind::kScalarList> {};
template <> struct Decoder<IntArrayRef> : ArrayDecoder<IntArrayRef, Kind::kIntArray> {};
template <> struct Decoder<Bools> : ArrayDecoder<Bools, Kind::kBoolArray> {};
template <> struct Decoder<std::string_view> : ArrayDecoder<std::string_view, Kind::kText> {};
// clang-format on

template <>
struct Decoder<std::optional<Scalar>> {
  static constexpr Kind kKind = Kind::kScalar;
  static std::optional<Scalar> get(Value value) {
    return value.size > 0 ? std::optional(Decoder<Scalar>::get(value)) : std::nullopt;
  }
};

template <>
struct Decoder<ScalarType> {
  static constexpr Kind kKind = Kind::kDataType;
  static ScalarType get(Value value) {
    return scalar_type(aclnn::from_word<aclDataType>(value.word));
  }
};

template <auto kCompute, class... Parameters>
void decode_and_compute(Value* arguments) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    kCompute(Decoder<std::remove_cvref_t<Parameters>>::get(arguments[kIndex])...);
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace detail

template <auto kCompute, class Entry, class... Parameters>
consteval Kernel make_kernel(void (* /*compute*/)(Parameters...)) {
  static_assert(
      Entry::kKinds == std::array{detail::Decoder<std::remove_cvref_t<Parameters>>::kKind...},
      "the kernel's parameters are not those of the declaration");
  return {detail::decode_and_compute<kCompute, Parameters...>};
}

}  // namespace emu
