// Runs out= and in-place operators through their functional forms, and chooses among the
// substitutes.
#include "csrc/dispatch/substitutes.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>

#include <mutex>
#include <span>
#include <unordered_map>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

using c10::OperatorHandle;
using torch::jit::Stack;

size_t count_inputs(const c10::FunctionSchema& schema) {
  return std::ranges::count(schema.arguments(), false, &c10::Argument::is_out);
}

std::optional<OperatorHandle> find_functional_form(const c10::FunctionSchema& schema) {
  const auto inputs = std::span(schema.arguments()).first(count_inputs(schema));
  std::string name = schema.name();
  if (inputs.size() == schema.arguments().size()) {
    if (!name.ends_with('_')) return std::nullopt;
    name.pop_back();
  }
  const auto alike = [](const c10::Argument& a, const c10::Argument& b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  for (const c10::OperatorName& candidate : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op =
        candidate.name == name ? c10::Dispatcher::singleton().findSchema(candidate) : std::nullopt;
    if (op && op->schema().returns().size() == schema.returns().size() &&
        std::ranges::equal(op->schema().arguments(), inputs, alike)) {
      return op;
    }
  }
  return std::nullopt;
}

std::optional<OperatorHandle> functional_form(const OperatorHandle& op) {
  static std::mutex mutex;
  static auto& known = *new std::unordered_map<OperatorHandle, std::optional<OperatorHandle>>;
  const std::lock_guard lock(mutex);
  if (!known.contains(op)) known.emplace(op, find_functional_form(op.schema()));
  return known.at(op);
}

void write_back(const OperatorHandle& op, Out out, In result, bool in_place) {
  const bool fits = op.hasTag(at::Tag::pointwise)
                        ? c10::canCast(result.scalar_type(), out.scalar_type())
                        : result.dtype() == out.dtype();
  TORCH_CHECK(fits, op.operator_name(), ": result type ", result.scalar_type(),
              " can't be cast to the desired output type ", out.scalar_type());
  TORCH_CHECK(!in_place || out.sizes() == result.sizes(), "output with shape ", out.sizes(),
              " doesn't match the broadcast shape ", result.sizes());
  at::native::resize_output(out, result.sizes());
  out.copy_(result);
}

bool run_through_functional_form(const OperatorHandle& op, Stack& stack) {
  const auto functional = functional_form(op);
  if (!functional || op.schema().returns().empty()) return false;
  const size_t count = op.schema().arguments().size();
  const auto arguments = torch::jit::last(stack, count);
  const size_t inputs = count_inputs(op.schema());

  if (op.hasTag(at::Tag::pointwise)) {  // TensorIterator would make this check
    In out = arguments[inputs == count ? 0 : inputs].toTensor();
    for (const c10::IValue& input : arguments.slice(0, inputs)) {
      if (input.isTensor() && input.toTensor().defined())
        at::assert_no_partial_overlap(out, input.toTensor());
    }
  }

  Stack results(arguments.begin(), arguments.begin() + inputs);
  if (functional->hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) {
    functional->callBoxedForDispatchKey(c10::DispatchKey::PrivateUse1, results);
  } else if (!run_decomposed(*functional, results)) {
    return false;
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const c10::IValue& out = arguments[inputs == count ? 0 : inputs + i];
    write_back(op, out.toTensor(), results[i].toTensor(), /*in_place=*/inputs == count);
    results[i] = out;
  }
  torch::jit::drop(stack, count);
  stack.insert(stack.end(), results.begin(), results.end());
  return true;
}

}  // namespace

bool run_substitute(const OperatorHandle& op, Stack& stack) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  if (functional_form(op)) return run_through_functional_form(op, stack);
  return (!op.schema().is_mutable() && run_folded(op, stack)) || run_decomposed(op, stack);
}

}  // namespace npu
