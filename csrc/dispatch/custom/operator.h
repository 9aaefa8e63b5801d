// Defining a fused operator of torch.ops.npu. named_arguments.h shows how its function is written.
//
//   NPU_OPERATORS { define_operator<kSwiglu, swiglu>(library, kSwigluDerivative); }
#pragma once

#include <torch/library.h>

#include "csrc/dispatch/custom/derivative.h"
#include "csrc/dispatch/custom/logical_dtypes.h"
#include "csrc/dispatch/custom/named_arguments.h"

// Opens a block of definitions, in which `library` is a torch::Library.
#define NPU_OPERATORS TORCH_LIBRARY_FRAGMENT(npu, library)

namespace npu {

// The arguments that an operator writes and also returns. They are its first outputs, in this
// order, and its function returns only the remaining ones. The schema need not mark them as
// written.
template <const Schema& kSchema>
struct Writes {
  TensorNames<SchemaSet<kSchema>> writes;
};

namespace detail {

using OperatorFunction = Results (*)(CallState&);

template <const Schema& kSchema, auto kFunction>
Results run_operator(CallState& state) {
  return kFunction(Arguments<kSchema>(state));
}

void define_primitive(torch::Library& library, const Schema& schema, OperatorFunction function);
void define_differentiable(torch::Library& library, const Schema& schema, OperatorFunction function,
                           const DerivativeRule& rule);
void define_writing(torch::Library& library, const Schema& schema, OperatorFunction function,
                    const std::vector<std::string_view>& written);
void define_composite(torch::Library& library, const Schema& schema, OperatorFunction function);

}  // namespace detail

// Without a derivative, a backward pass through the operator is an error.
template <const Schema& kSchema, auto kFunction>
void define_operator(torch::Library& library) {
  detail::define_primitive(library, kSchema, detail::run_operator<kSchema, kFunction>);
}

template <const Schema& kSchema, auto kFunction, const Schema&... kSchemas>
void define_operator(torch::Library& library, const Derivative<kSchemas...>& derivative) {
  static_assert(SchemaSet<kSchemas...>::template kContains<kSchema>,
                "The derivative does not list this schema");
  detail::define_differentiable(library, kSchema, detail::run_operator<kSchema, kFunction>,
                                DerivativeRule(derivative));
}

// Note [Operators that write]
// torch.compile can trace an operator that writes only if its schema declares the writes and it
// returns none of the written tensors. So the function is registered as a private operator of that
// kind, `_NAME_writing`, which the public operator calls.
template <const Schema& kSchema, auto kFunction>
void define_operator(torch::Library& library, const Writes<kSchema>& declared) {
  std::vector<std::string_view> written;
  for (const auto& name : declared.writes) written.push_back(name.text);
  detail::define_writing(library, kSchema, detail::run_operator<kSchema, kFunction>, written);
}

// The function calls only other operators, through the dispatcher and with symbolic sizes, and so
// inherits their derivatives, meta kernels and sharding strategies.
template <const Schema& kSchema, auto kFunction>
void define_composite(torch::Library& library) {
  detail::define_composite(library, kSchema, detail::run_operator<kSchema, kFunction>);
}

}  // namespace npu
