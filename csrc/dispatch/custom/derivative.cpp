// The autograd kernel that all fused operators with a derivative share.
#include "csrc/dispatch/custom/derivative.h"

#include <torch/csrc/autograd/custom_function.h>

namespace npu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_listed(const auto& list, const auto& item) {
  return std::ranges::find(list, item) != list.end();
}

bool is_tensor(const IValue& value) { return value.isTensor() && value.toTensor().defined(); }

// What the backward pass needs of a forward call, except for the tensors, which autograd saves.
struct ForwardRecord : torch::CustomClassHolder {
  ForwardRecord(const DerivativeRule& rule, const c10::FunctionSchema& schema)
      : rule(rule), schema(schema) {}

  const DerivativeRule& rule;
  const c10::FunctionSchema& schema;
  std::vector<IValue> values;  // the arguments, followed by the outputs
  std::vector<Shape> shapes;
  std::vector<size_t> inputs, outputs, saved;  // the positions of tensors among the values
};

struct ForwardCall {
  const DerivativeRule& rule;
  const c10::OperatorHandle& op;
  c10::DispatchKeySet keys;
  torch::jit::Stack& stack;

  void run_below_autograd() const {
    const at::AutoDispatchBelowADInplaceOrView below;
    op.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
  }
};

struct TorchNpuOperator : torch::autograd::Function<TorchNpuOperator> {
  static variable_list forward(AutogradContext* context, TensorList /*inputs*/,
                               const ForwardCall* call) {
    auto record = c10::make_intrusive<ForwardRecord>(call->rule, call->op.schema());
    const size_t count = record->schema.arguments().size();
    record->values = torch::jit::last(call->stack, count).vec();
    call->run_below_autograd();
    for (const IValue& output : torch::jit::last(call->stack, record->schema.returns().size())) {
      record->values.push_back(output);
    }

    variable_list saved;
    variable_list outputs;
    variable_list constants;
    record->shapes.resize(record->values.size());
    for (size_t i = 0; i < record->values.size(); ++i) {
      if (!is_tensor(record->values[i])) continue;
      const Tensor tensor = std::exchange(record->values[i], {}).toTensor();
      record->shapes[i] = shape_of(tensor);
      if (i < count) {
        record->inputs.push_back(i);
        if (!is_listed(call->rule.saved_arguments, record->schema.arguments()[i].name())) continue;
      } else {
        const auto output = static_cast<int64_t>(i - count);
        record->outputs.push_back(i);
        outputs.push_back(tensor);
        if (!is_listed(call->rule.outputs, output)) constants.push_back(tensor);
        if (!is_listed(call->rule.saved_outputs, output)) continue;
      }
      record->saved.push_back(i);
      saved.push_back(tensor);
    }
    context->save_for_backward(saved);
    context->mark_non_differentiable(constants);
    context->set_materialize_grads(false);
    context->saved_data["record"] = IValue::make_capsule(record);
    return outputs;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto& record =
        static_cast<const ForwardRecord&>(*context->saved_data["record"].toCapsule());
    variable_list results(record.inputs.size() + 1);
    if (std::ranges::none_of(grads, &Tensor::defined)) return results;

    std::vector<IValue> values = record.values;
    const variable_list saved = context->get_saved_variables();
    for (size_t i = 0; i < saved.size(); ++i) values[record.saved[i]] = saved[i];
    const size_t count = record.schema.arguments().size();
    BackwardState backward{CallState(record.schema, c10::ArrayRef(values).slice(0, count)),
                           record.shapes, c10::ArrayRef(values).slice(count).vec(),
                           std::vector<Tensor>(values.size() - count)};
    for (size_t i = 0; i < grads.size(); ++i) backward.grads[record.outputs[i] - count] = grads[i];

    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
    const Results gradients = record.rule.invoke(record.rule.compute, backward);
    for (size_t i = 0; i < record.inputs.size(); ++i) {
      if (!context->needs_input_grad(i)) continue;
      const std::string& name = record.schema.arguments()[record.inputs[i]].name();
      const size_t index = std::ranges::find(record.rule.wrt, name) - record.rule.wrt.begin();
      OperatorCall(backward.call)
          .check(index < record.rule.wrt.size() && is_tensor(gradients.at(index)),
                 "there is no gradient for ", name, ". Pass ", name, ".detach().");
      results[i] = gradients[index].toTensor();
    }
    return results;
  }
};

struct AutogradKernel final : c10::OperatorKernel {
  explicit AutogradKernel(DerivativeRule rule) : rule(std::move(rule)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    const ForwardCall call{rule, op, keys, *stack};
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

  DerivativeRule rule;
};

}  // namespace

torch::CppFunction autograd_kernel(const DerivativeRule& rule) {
  return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<AutogradKernel>(rule));
}

}  // namespace npu
