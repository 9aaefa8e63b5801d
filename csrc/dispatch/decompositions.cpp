// Runs PyTorch's decomposition of an operator. See decompositions.h.
#include "csrc/dispatch/decompositions.h"

#include <c10/util/ScopeExit.h>

#include <span>

#include "csrc/dispatch/substitutes.h"
#include "csrc/launch/tensors.h"

namespace npu {
namespace {

auto& decomposition_source = *new DecompositionSource;

// Prevents endless recursion, since a decomposition may call its own operator again.
thread_local std::vector<c10::OperatorHandle> in_progress;

const char* kind_of(In tensor) {
  return tensor.is_complex() ? "complex" : tensor.is_floating_point() ? "real" : "integer";
}

}  // namespace

void set_decomposition_source(DecompositionSource source) {
  decomposition_source = std::move(source);
}

bool run_decomposed(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  if (!decomposition_source || std::ranges::find(in_progress, op) != in_progress.end())
    return false;
  const c10::FunctionSchema& schema = op.schema();
  std::vector<Tensor> inputs;
  for (const c10::IValue& argument : torch::jit::last(stack, schema.arguments().size())) {
    if (argument.isTensor() && argument.toTensor().defined()) inputs.push_back(argument.toTensor());
  }
  if (!decomposition_source(c10::toString(op.operator_name()),
                            inputs.empty() ? "none" : kind_of(inputs[0]))) {
    return false;
  }

  in_progress.push_back(op);
  const auto done = c10::make_scope_exit([] { in_progress.pop_back(); });
  const std::string name = "npu_decomposed" + schema.name().substr(schema.name().find("::"));
  c10::Dispatcher::singleton()
      .findSchemaOrThrow(name.c_str(), schema.overload_name().c_str())
      .callBoxed(stack);
  // A decomposition may return an input or a view of one, but the operator must return a new
  // tensor.
  for (c10::IValue& result : std::span(stack).last(schema.returns().size())) {
    const auto shares = [&](In input) { return input.is_alias_of(result.toTensor()); };
    if (result.isTensor() && result.toTensor().defined() && std::ranges::any_of(inputs, shares))
      result = result.toTensor().clone();
  }
  return true;
}

}  // namespace npu
