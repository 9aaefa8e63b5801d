// Defines an operator's functional, in-place and out= forms from one body. A meta class, ATen's own
// wherever it has one, checks the arguments and decides the outputs' shapes and dtypes:
//
//   define_structured<at::meta::structured_tril>("tril",
//       [](In self, int64_t diagonal, Out out) { launch(aclnn::Tril, self, diagonal, out); });
//
// The body takes the operator's arguments and then its outputs, optionally preceded by the meta
// object. If it has a static shortcut(), that may answer a functional call without the meta class.
#pragma once

#include <aten_meta_classes.h>

#include "csrc/compat/meta_outputs.h"
#include "csrc/dispatch/registration.h"

namespace npu {

struct Names {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Names(const char* functional, const char* out_overload = nullptr);

  // Each is empty if torch has no such form. `out_overload` is needed only where it is none of
  // "<overload>_out", "out" and "grad_input".
  std::string functional, in_place, out;
};

namespace detail {

// The outputs of one call. They are allocated, or checked if given, when the meta class sets them.
class Outputs {
 public:
  static constexpr size_t kMaxOutputs = 4;

  Outputs() = default;
  Outputs(std::initializer_list<const Tensor*> given, bool resizable) : resizable_(resizable) {
    std::ranges::copy(given, given_.begin());
  }

  In get(int64_t index) const { return given_[index] != nullptr ? *given_[index] : made_[index]; }
  Tensor take(size_t index) { return std::move(made_[index]); }
  void provide(int64_t index, IntArrayRef sizes, IntArrayRef strides,
               const at::TensorOptions& options);

 private:
  std::array<const Tensor*, kMaxOutputs> given_{};
  std::array<Tensor, kMaxOutputs> made_;
  bool resizable_ = false;
};

// Meta functions take optional arguments in types of their own.
template <class T>
struct FromDispatcher {
  using Type = T;
  static T convert(T value) { return value; }
};

template <>
struct FromDispatcher<at::OptionalScalarRef> {
  using Type = const std::optional<Scalar>&;
  static at::OptionalScalarRef convert(Type value) {
    return value ? at::OptionalScalarRef(*value) : at::OptionalScalarRef();
  }
};

template <>
struct FromDispatcher<at::OptionalTensorRef> {
  using Type = const std::optional<Tensor>&;
  // Autograd passes an undefined tensor for one that was left out.
  static at::OptionalTensorRef convert(Type value) {
    return value && value->defined() ? at::OptionalTensorRef(*value) : at::OptionalTensorRef();
  }
};

template <class Meta, class Compute, class Indices, class... Parameters>
struct Forms;

template <class Meta, class Compute, size_t... kIndex, class... Parameters>
struct Forms<Meta, Compute, std::index_sequence<kIndex...>, Parameters...> {
  static constexpr bool kSingle = sizeof...(kIndex) == 1;
  template <size_t>
  using Result = Tensor&;

  static void run(Outputs& outputs, typename FromDispatcher<Parameters>::Type... arguments) {
    compat::WithOutputs<Meta, Outputs> meta(outputs);
    meta.meta(FromDispatcher<Parameters>::convert(arguments)...);
    if constexpr (requires { Compute()(meta, arguments..., outputs.get(kIndex)...); }) {
      Compute()(meta, arguments..., outputs.get(kIndex)...);
    } else {
      Compute()(arguments..., outputs.get(kIndex)...);
    }
  }

  static auto functional(typename FromDispatcher<Parameters>::Type... arguments) {
    if constexpr (requires { Compute::shortcut(arguments...); }) {
      if (Tensor result = Compute::shortcut(arguments...); result.defined()) return result;
    }
    Outputs outputs;
    run(outputs, arguments...);
    if constexpr (kSingle) {
      return outputs.take(0);
    } else {
      return std::tuple(outputs.take(kIndex)...);
    }
  }

  static std::conditional_t<kSingle, Tensor&, std::tuple<Result<kIndex>...>> out(
      typename FromDispatcher<Parameters>::Type... arguments, Result<kIndex>... results) {
    Outputs outputs({&results...}, /*resizable=*/true);
    run(outputs, arguments...);
    return {results...};
  }

  template <class... Rest>
  static auto in_place(void (* /*run*/)(Outputs&, In, Rest...)) {
    return +[](Tensor& self, Rest... arguments) -> Tensor& {
      Outputs outputs({&self}, /*resizable=*/false);
      run(outputs, self, arguments...);
      return self;
    };
  }

  static void define_all(const Names& names) {
    define(names.functional, functional);
    if (!names.out.empty()) define(names.out, out);
    if constexpr (kSingle && requires { in_place(run); }) {
      if (!names.in_place.empty()) define(names.in_place, in_place(run));
    }
  }
};

template <class Meta, class Compute, size_t kResults, class Owner, class Precomputed,
          class... Parameters>
auto forms_of(Precomputed (Owner::*)(Parameters...))
    -> Forms<Meta, Compute, std::make_index_sequence<kResults>, Parameters...>;

}  // namespace detail

template <class Meta, size_t kResults = 1, class Compute>
void define_structured(const Names& names, Compute /*body*/) {
  decltype(detail::forms_of<Meta, Compute, kResults>(&Meta::meta))::define_all(names);
}

// Wraps a named function as a body.
template <auto kFunction>
struct Body {
  template <class... Arguments>
  auto operator()(Arguments&&... arguments) const
      -> decltype(kFunction(std::forward<Arguments>(arguments)...)) {
    kFunction(std::forward<Arguments>(arguments)...);
  }
};

// The body for a meta class of at::native whose implementation only calls other operators.
struct AsInAten {
  template <class Meta, class... Arguments>
  auto operator()(Meta& meta, const Arguments&... arguments) const
      -> decltype(meta.impl(arguments...)) {
    meta.impl(arguments...);
  }
};

// The base class for our own meta classes, for operators that have none in ATen.
struct Shapes : at::impl::MetaBase {
  void result(int64_t index, IntArrayRef sizes, const at::TensorOptions& options) {
    set_output_raw_strided(index, sizes, {}, options);
  }
};

}  // namespace npu
