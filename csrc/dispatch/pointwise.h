// Bodies for pointwise operators whose aclnn entry takes ATen's arguments in ATen's order:
//
//   define_structured<at::meta::structured_exp>("exp", Pointwise<aclnn::Exp>());
#pragma once

#include "csrc/dispatch/structured.h"
#include "csrc/launch/elementwise.h"

namespace npu {

using Iterator = const at::TensorIteratorBase&;

// CANN has its own type promotion rules, so operands are first converted to PyTorch's common dtype.
inline c10::MaybeOwned<Tensor> promoted(Iterator iterator, In tensor) {
  return as_dtype(tensor, iterator.common_dtype());
}

inline std::optional<Tensor> promoted(Iterator iterator, MaybeIn tensor) {
  return is_given(tensor) ? std::optional(*promoted(iterator, *tensor)) : std::nullopt;
}

template <class Other>
const Other& promoted(Iterator /*iterator*/, const Other& other) {
  return other;
}

template <auto& kEntry>
struct Pointwise {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    const auto all = std::tie(arguments...);
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      launch_elementwise(kEntry, promoted(iterator, std::get<kIndex>(all))...,
                         std::get<sizeof...(kIndex)>(all));
    }(std::make_index_sequence<sizeof...(Arguments) - 1>());
  }
};

// A body that composes the result from other operators. The function gets device tensors of the
// output's shape, by default in the dtype that CUDA would compute in.
template <auto kFunction>
struct Formula {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    in(at::toOpMathType(iterator.common_dtype()), iterator, arguments...);
  }

  template <class... Arguments>
  static void in(ScalarType dtype, Iterator iterator, const Arguments&... arguments) {
    const auto all = std::tie(arguments...);
    Out out = std::get<sizeof...(Arguments) - 1>(all);
    const auto operand = [&]<class T>(const T& value) -> T {
      if constexpr (std::is_same_v<T, Tensor>) {
        return promoted(iterator, value)->to(out.device(), dtype).expand_as(out);
      } else {
        return value;
      }
    };
    if (out.numel() == 0) return;
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      out.copy_(kFunction(operand(std::get<kIndex>(all))...));
    }(std::make_index_sequence<sizeof...(Arguments) - 1>());
  }
};

// Launches the entry, and uses the formula if CANN refuses float64 or a complex dtype. Other
// refusals fall back.
template <auto& kEntry, auto kFunction>
struct PointwiseOrFormula {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    try {
      Pointwise<kEntry>()(iterator, arguments...);
    } catch (const Refusal&) {
      const ScalarType dtype = iterator.common_dtype();
      if (dtype != at::kDouble && !c10::isComplexType(dtype)) throw;
      Formula<kFunction>()(iterator, arguments...);
    }
  }
};

// Rejects integers, for operators whose meta class accepts them although no device implements them.
template <class Compute>
struct FloatsOnly {
  template <class... Arguments>
  void operator()(Iterator iterator, const Arguments&... arguments) const {
    TORCH_CHECK_NOT_IMPLEMENTED(!c10::isIntegralType(iterator.common_dtype(), /*includeBool=*/true),
                                "This operator is not implemented for ", iterator.common_dtype());
    Compute()(iterator, arguments...);
  }
};

// Meta classes for pointwise operators that are not structured in ATen.
template <class... Constants>
struct UnaryMeta : at::TensorIteratorBase {
  void meta(In self, Constants... /*constants*/) {
    build_borrowing_unary_op(maybe_get_output(), self);
  }
};

// For operators that promote integer inputs to the default float dtype.
template <class... Constants>
struct UnaryFloatMeta : at::TensorIteratorBase {
  void meta(In self, Constants... /*constants*/) {
    build_borrowing_unary_float_op(maybe_get_output(), self);
  }
};

template <class... Constants>
struct BinaryMeta : at::TensorIteratorBase {
  void meta(In self, In other, Constants... /*constants*/) {
    build_borrowing_binary_op(maybe_get_output(), self, other);
  }
};

}  // namespace npu
