// The sparse operators that have no kernel of their own: ATen's portable kernels, the out= and
// in-place forms, and the CPU fallback.
#include "csrc/ops/sparse/sparse_kernels.h"

#include <ranges>

#include "csrc/launch/fallback_counts.h"
#include "csrc/ops/sparse/sparse_tensors.h"

namespace npu::sparse {
namespace {

using c10::DispatchKey;
using c10::OperatorHandle;
using torch::jit::Stack;

// ATen shares its kernels for these operators between the CPU and CUDA, because they reach the
// indices and values only through other operators. They therefore work on the NPU too.
constexpr std::string_view kPortableForAll =
    "_nnz _to_dense clone copy_ dense_dim empty.memory_format empty_like resize_as_sparse_ "
    "sparse_dim values zero_ is_pinned _pin_memory sum sum.dim_IntList "
    "conj_physical.out isinf isnan isneginf isneginf.out isposinf isposinf.out relu relu_ signbit "
    "signbit.out threshold_backward threshold_backward.grad_input";
constexpr std::string_view kPortableForCoo =
    "_coalesced_ _dimI _dimV _indices _values indices is_coalesced _sparse_coo_tensor_with_dims "
    "_sparse_coo_tensor_with_dims_and_tensors copy_sparse_to_sparse_ sparse_resize_ "
    "sparse_resize_and_clear_ zeros.out "
    "_sparse_broadcast_to cat narrow_copy permute unsqueeze view_as_complex view_as_real "
    "div.Tensor div_.Tensor div.out div.Tensor_mode div_.Tensor_mode div.out_mode floor_divide "
    "floor_divide_.Tensor floor_divide.out mul.Tensor mul_.Tensor sub.Tensor sub_.Tensor sub.out "
    "pow.Tensor_Scalar pow.Tensor_Scalar_out nan_to_num nan_to_num_ nan_to_num.out "
    "any mv native_norm native_norm.ScalarOpt_dim_dtype norm.ScalarOpt_dim "
    "norm.ScalarOpt_dim_dtype";
constexpr std::string_view kPortableForCompressed =
    "ccol_indices col_indices crow_indices row_indices resize_ select.int select_copy.int "
    "_conj_physical conj_physical_ angle angle.out fill_.Scalar normal_ mul.Scalar mul_.Scalar";
// Each has a functional, an in-place and an out= form for all layouts.
constexpr std::string_view kPortableUnary =
    "abs asin asinh atan atanh ceil deg2rad erf erfinv expm1 floor frac log1p neg rad2deg round "
    "sgn sign sin sinh sqrt tan tanh trunc";

void for_each_word(std::string_view text, c10::function_ref<void(const std::string&)> visit) {
  for (const auto word : std::views::split(text, ' ')) visit(std::string(word.begin(), word.end()));
}

DispatchKey cpu_key(DispatchKey key) {
  return key == kCoo ? DispatchKey::SparseCPU : DispatchKey::SparseCsrCPU;
}

void check_cpu_has_kernel(const OperatorHandle& op, DispatchKey key) {
  // The CPU's kernels of other namespaces, such as collectives, cannot stand in for the device's.
  TORCH_CHECK_NOT_IMPLEMENTED(
      op.schema().name().starts_with("aten::") && op.hasKernelForDispatchKey(cpu_key(key)),
      "The operator '", op.operator_name(), "' does not support sparse ",
      key == kCoo ? "COO" : "CSR, CSC, BSR or BSC", " tensors. Convert them with to_dense().");
}

// Throws unless the tensors among the arguments are on one device.
void check_devices(const OperatorHandle& op, const Stack& stack) {
  npu::detail::DeviceCheck check(op.operator_name());
  for (const c10::IValue& argument : torch::jit::last(stack, op.schema().arguments().size())) {
    if (argument.isTensor()) check(argument.toTensor());
  }
}

template <DispatchKey kKey>
void run_portable_kernel(const OperatorHandle& op, Stack* stack) {
  check_cpu_has_kernel(op, kKey);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(DispatchKey::AutocastPrivateUse1);
  op.callBoxedForDispatchKey(cpu_key(kKey), *stack);
}

template <DispatchKey kKey>
void define_portable(std::string_view names) {
  const auto define_one = [](const std::string& name) {
    register_kernel(kKey, name,
                    c10::KernelFunction::makeFromBoxedFunction<run_portable_kernel<kKey>>());
  };
  for_each_word(names, define_one);
  for_each_word(kPortableForAll, define_one);
  for_each_word(kPortableUnary, [&](const std::string& name) {
    for (const char* form : {"", "_", ".out"}) define_one(name + form);
  });
}

// ATen's cpu_fallback() cannot write a result back into a sparse tensor.
template <DispatchKey kKey>
void run_on_cpu(const OperatorHandle& op, Stack* stack) {
  check_cpu_has_kernel(op, kKey);
  check_devices(op, *stack);
  const c10::FunctionSchema& schema = op.schema();
  const CpuFallbackScope fallback(c10::toString(op.operator_name()),
                                  "it has no NPU kernel for sparse tensors");
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  Stack on_cpu = arguments;
  c10::Device device(kNpu);
  for (c10::IValue& argument : on_cpu) {
    if (!argument.isTensor() || !is_npu(argument.toTensor())) continue;
    device = argument.toTensor().device();
    argument = argument.toTensor().cpu();
  }
  Stack results = on_cpu;
  op.callBoxed(results);

  const auto is_written = [](const c10::Argument& a) {
    return a.alias_info() != nullptr && a.alias_info()->isWrite();
  };
  Stack written;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!is_written(schema.arguments()[i])) continue;
    assign(arguments[i].toTensor(), on_cpu[i].toTensor().to(device));
    written.push_back(arguments[i]);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_written(schema.returns()[i])) {
      stack->push_back(written.at(i));
    } else {
      stack->push_back(results[i].isTensor() ? results[i].toTensor().to(device) : results[i]);
    }
  }
}

class FormKernel final : public c10::OperatorKernel {
 public:
  explicit FormKernel(std::string_view functional)
      : functional_(npu::detail::operator_name(functional)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet /*keys*/, Stack* stack) const {
    check_devices(op, *stack);
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(DispatchKey::AutocastPrivateUse1);
    const auto& parameters = op.schema().arguments();
    const bool in_place = !parameters.back().is_out();
    const Tensor out =
        (in_place ? torch::jit::peek(*stack, 0, parameters.size()) : torch::jit::pop(*stack))
            .toTensor();
    c10::Dispatcher::singleton()
        .findSchemaOrThrow(functional_.name.c_str(), functional_.overload_name.c_str())
        .callBoxed(stack);
    const Tensor result = torch::jit::pop(*stack).toTensor();
    TORCH_CHECK(!in_place || out.sizes() == result.sizes(), "output with shape ", out.sizes(),
                " doesn't match the broadcast shape ", result.sizes());
    assign(out, result);
    stack->emplace_back(out);
  }

 private:
  c10::OperatorName functional_;
};

}  // namespace

void register_kernel(DispatchKey key, std::string_view name, c10::KernelFunction kernel,
                     std::optional<c10::impl::CppSignature> signature) {
  // A kernel stays registered while its handle lives. Other threads may still call it at exit.
  static auto& handles = *new std::vector<c10::RegistrationHandleRAII>;
  handles.push_back(c10::Dispatcher::singleton().registerImpl(
      npu::detail::operator_name(name), key, std::move(kernel), signature,
      /*inferred_function_schema=*/nullptr, "registered by torch_npu"));
}

void define_forms(Keys keys, std::string_view functional,
                  std::initializer_list<std::string_view> forms) {
  for (const DispatchKey key : keys) {
    for (const std::string_view form : forms) {
      register_kernel(
          key, form,
          c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<FormKernel>(functional)));
    }
  }
}

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) {
  define_portable<kCoo>(kPortableForCoo);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu<kCoo>>());
}

TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) {
  define_portable<kCompressed>(kPortableForCompressed);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu<kCompressed>>());
}

}  // namespace npu::sparse
