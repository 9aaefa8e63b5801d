// Fused LSTM and GRU cells. PyTorch calls them on every accelerator, and the CPU has no kernel to
// fall back to.
#include <ATen/TensorOperators.h>

#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

Tensor biased(In gates, MaybeIn bias) { return bias && bias->defined() ? gates + *bias : gates; }

// Autograd records each step of the cell, so the workspace for a fused backward pass stays empty.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(In input_gates, In hidden_gates, In cell,
                                             MaybeIn input_bias, MaybeIn hidden_bias) {
  const auto gates =
      (biased(input_gates, input_bias) + biased(hidden_gates, hidden_bias)).chunk(4, 1);
  const Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, at::empty({0}, cell.options())};
}

std::tuple<Tensor, Tensor> gru_cell(In input_gates, In hidden_gates, In hidden, MaybeIn input_bias,
                                    MaybeIn hidden_bias) {
  const auto from_input = biased(input_gates, input_bias).chunk(3, 1);
  const auto from_hidden = biased(hidden_gates, hidden_bias).chunk(3, 1);
  const Tensor reset = (from_input[0] + from_hidden[0]).sigmoid();
  const Tensor update = (from_input[1] + from_hidden[1]).sigmoid();
  const Tensor candidate = (from_input[2] + reset * from_hidden[2]).tanh();
  return {candidate + update * (hidden - candidate), at::empty({0}, hidden.options())};
}

void register_cells(torch::Library& library) {
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_gru_cell", gru_cell);
}

}  // namespace

ATEN_KERNELS { register_cells(library); }
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_cells(library); }

}  // namespace npu
