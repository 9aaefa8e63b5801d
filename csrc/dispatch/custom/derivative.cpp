#include "csrc/dispatch/custom/derivative.h"

#include <torch/csrc/autograd/custom_function.h>

namespace npu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Rule {
  explicit Rule(const Derivative& derivative)
      : by(words_in(derivative.by)),
        keeps(words_in(derivative.keeps)),
        of(words_in(derivative.of)),
        compute(derivative.compute) {}

  std::vector<std::string> by, keeps, of;
  decltype(Derivative::compute) compute;
};

bool has(const std::vector<std::string>& words, const std::string& word) {
  return std::ranges::find(words, word) != words.end();
}

bool is_tensor(const IValue& value) { return value.isTensor() && value.toTensor().defined(); }

// A forward call without its tensors, which autograd holds.
struct Record : torch::CustomClassHolder {
  Record(const Rule& rule, const c10::FunctionSchema& schema) : rule(rule), schema(schema) {}

  // `values` are the arguments and then the outputs.
  std::string name_of(size_t position) const {
    const size_t count = schema.arguments().size();
    return position < count ? schema.arguments()[position].name() : c10::str(position - count);
  }

  const Rule& rule;
  const c10::FunctionSchema& schema;
  std::vector<IValue> values;
  std::vector<Shape> shapes;
  std::vector<size_t> inputs, outputs, kept;  // the positions of tensors among the values
};

struct Call {
  const Rule& rule;
  const c10::OperatorHandle& op;
  c10::DispatchKeySet keys;
  torch::jit::Stack& stack;

  void run_below_autograd() const {
    const at::AutoDispatchBelowADInplaceOrView below;
    op.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
  }
};

struct TorchNpuOperator : torch::autograd::Function<TorchNpuOperator> {
  static variable_list forward(AutogradContext* context, TensorList /*inputs*/, const Call* call) {
    auto record = c10::make_intrusive<Record>(call->rule, call->op.schema());
    const size_t count = record->schema.arguments().size();
    record->values = torch::jit::last(call->stack, count).vec();
    call->run_below_autograd();
    for (const IValue& output : torch::jit::last(call->stack, record->schema.returns().size())) {
      record->values.push_back(output);
    }

    variable_list kept;
    variable_list outputs;
    variable_list constants;
    record->shapes.resize(record->values.size());
    for (size_t i = 0; i < record->values.size(); ++i) {
      if (!is_tensor(record->values[i])) continue;
      const Tensor tensor = std::exchange(record->values[i], {}).toTensor();
      const std::string name = record->name_of(i);
      record->shapes[i] = shape_of(tensor);
      (i < count ? record->inputs : record->outputs).push_back(i);
      if (i >= count) outputs.push_back(tensor);
      if (i >= count && !has(call->rule.of, name)) constants.push_back(tensor);
      if (!has(call->rule.keeps, name)) continue;
      record->kept.push_back(i);
      kept.push_back(tensor);
    }
    context->save_for_backward(kept);
    context->mark_non_differentiable(constants);
    context->set_materialize_grads(false);
    context->saved_data["record"] = IValue::make_capsule(record);
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto& record = static_cast<const Record&>(*context->saved_data["record"].toCapsule());
    variable_list results(record.inputs.size() + 1);
    if (std::ranges::none_of(grads, &Tensor::defined)) return results;

    std::vector<IValue> values = record.values;
    const variable_list kept = context->get_saved_variables();
    for (size_t i = 0; i < kept.size(); ++i) values[record.kept[i]] = kept[i];
    const size_t count = record.schema.arguments().size();
    Backward backward(record.schema, c10::ArrayRef(values).slice(0, count));
    backward.shapes = record.shapes;
    backward.outputs = c10::ArrayRef(values).slice(count).vec();
    backward.grads.resize(backward.outputs.size());
    for (size_t i = 0; i < grads.size(); ++i) backward.grads[record.outputs[i] - count] = grads[i];

    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
    const Results found = record.rule.compute(backward);
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      if (!context->needs_input_grad(i)) continue;
      const std::string name = record.name_of(record.inputs[i]);
      const size_t place = std::ranges::find(record.rule.by, name) - record.rule.by.begin();
      backward.check(place < record.rule.by.size() && is_tensor(found.at(place)),
                     "there is no gradient for ", name, ". Pass ", name, ".detach().");
      results[i] = found[place].toTensor();
    }
    return results;
  }
};

struct AutogradKernel final : c10::OperatorKernel {
  explicit AutogradKernel(const Derivative& derivative) : rule(derivative) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    const Call call{rule, op, keys, *stack};
    c10::SmallVector<Tensor, 8> inputs;
    bool needed = false;
    for (const IValue& value : torch::jit::last(stack, op.schema().arguments().size())) {
      if (!is_tensor(value)) continue;
      In tensor = inputs.emplace_back(value.toTensor());
      needed |= (tensor.requires_grad() && at::GradMode::is_enabled()) ||
                tensor._fw_grad(/*level=*/0).defined();
    }
    if (!needed) return call.run_below_autograd();
    const variable_list outputs = TorchNpuOperator::apply(TensorList(inputs), &call);
    auto next = outputs.begin();
    for (IValue& value : std::span(*stack).last(op.schema().returns().size())) {
      if (is_tensor(value)) value = *next++;
    }
  }

  Rule rule;
};

}  // namespace

torch::CppFunction autograd_kernel(const Derivative& derivative) {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutogradKernel>(derivative));
}

}  // namespace npu
