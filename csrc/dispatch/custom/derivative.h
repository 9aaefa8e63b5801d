// The derivative of a fused operator, and the autograd kernel that applies it.
#pragma once

#include <torch/library.h>

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

struct BackwardState {
  CallState call;
  const std::vector<Shape>& input_shapes;
  Results outputs;
  std::vector<Tensor> grads;
};

// The arguments and outputs of a forward call. Tensors that were not saved read as None.
template <const Schema&... kSchemas>
class Backward : public Arguments<kSchemas...> {
 public:
  explicit Backward(BackwardState& state)
      : Arguments<kSchemas...>(state.call),
        outputs(state.outputs),
        grads(state.grads),
        input_shapes_(state.input_shapes) {}

  // This works for tensors that were not saved too. It is empty for None.
  const Shape& input_shape(CheckedName<SchemaSet<kSchemas...>, kTensorArgument> name) const {
    return input_shapes_.at(this->find(name.text).position());
  }

  const Results& outputs;
  const std::vector<Tensor>& grads;  // one for each output, undefined if it received no gradient

 private:
  const std::vector<Shape>& input_shapes_;
};

template <const Schema&... kSchemas>
struct Derivative {
  using Schemas = SchemaSet<kSchemas...>;

  // The arguments whose gradients `compute` returns, in that order.
  TensorNames<Schemas> wrt;
  // The tensors that `compute` needs: arguments by name, and outputs by index.
  std::initializer_list<CheckedTensor<Schemas>> saved;
  // The indices of the differentiable outputs. If there are none here, it is the first output.
  std::initializer_list<CheckedOutput<Schemas>> outputs;
  Results (*compute)(Backward<kSchemas...>);
};

// A Derivative without its schemas in its type, so that one autograd kernel serves all operators.
struct DerivativeRule {
  template <const Schema&... kSchemas>
  explicit DerivativeRule(const Derivative<kSchemas...>& derivative)
      : compute(reinterpret_cast<void (*)()>(derivative.compute)),
        invoke([](void (*erased)(), BackwardState& state) {
          return reinterpret_cast<Results (*)(Backward<kSchemas...>)>(erased)(
              Backward<kSchemas...>(state));
        }) {
    for (const auto& name : derivative.wrt) wrt.push_back(name.text);
    for (const auto& tensor : derivative.saved) {
      tensor.output < 0 ? saved_arguments.push_back(tensor.argument)
                        : saved_outputs.push_back(tensor.output);
    }
    for (const auto& output : derivative.outputs) outputs.push_back(output.index);
    if (outputs.empty()) outputs.push_back(0);
  }

  std::vector<std::string_view> wrt, saved_arguments;
  std::vector<int64_t> saved_outputs, outputs;
  void (*compute)();
  Results (*invoke)(void (*compute)(), BackwardState& state);
};

// The kernel runs the operator below autograd, and records a node if an argument needs a gradient.
torch::CppFunction autograd_kernel(const DerivativeRule& rule);

}  // namespace npu
