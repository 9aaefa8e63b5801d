// Guards for operators that ATen offers on every device, but that read some of their tensors on the
// host without checking the device. Reading a device address would crash the process.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <array>

#include "csrc/launch/tensors.h"

namespace npu {
namespace {

// These operators compute on the host.
constexpr std::array kOnlyForCpu{"_grid_sampler_2d_cpu_fallback",
                                 "_grid_sampler_2d_cpu_fallback_backward",
                                 "_rowwise_prune",
                                 "_saturate_weight_to_fp16",
                                 "_sobol_engine_draw",
                                 "_sobol_engine_ff_",
                                 "_sobol_engine_initialize_state_",
                                 "_sobol_engine_scramble_",
                                 "_wrapped_linear_prepack",
                                 "_wrapped_quantized_linear_prepacked",
                                 "choose_qparams_optimized",
                                 "fbgemm_linear_fp16_weight",
                                 "fbgemm_linear_fp16_weight.out",
                                 "fbgemm_linear_fp16_weight_fp32_activation",
                                 "fbgemm_linear_fp16_weight_fp32_activation.out",
                                 "fbgemm_linear_int8_weight",
                                 "fbgemm_linear_int8_weight_fp32_activation",
                                 "fbgemm_linear_quantize_weight",
                                 "fbgemm_pack_gemm_matrix_fp16",
                                 "fbgemm_pack_quantized_matrix",
                                 "fbgemm_pack_quantized_matrix.KN",
                                 "quantized_gru_cell",
                                 "quantized_lstm_cell",
                                 "quantized_rnn_relu_cell",
                                 "quantized_rnn_tanh_cell"};

// These compute on the device, but their second argument holds sizes that the host reads.
constexpr std::array kWithSizesOnHost{"_reshape_from_tensor", "gru.data", "lstm.data",
                                      "rnn_relu.data", "rnn_tanh.data"};

void refuse(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, op.operator_name(),
                              " runs only on the CPU. Move its tensors there with .cpu().");
}

void download_sizes(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::IValue& sizes = torch::jit::peek(*stack, 1, op.schema().arguments().size());
  if (is_npu(sizes.toTensor())) sizes = sizes.toTensor().cpu();
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

void register_guards(torch::Library& library) {
  for (const char* name : kOnlyForCpu)
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<refuse>());
  for (const char* name : kWithSizesOnHost)
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<download_sizes>());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) { register_guards(library); }
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_guards(library); }

}  // namespace npu
