// Registers kernels for ATen's operators.
#pragma once

#include <torch/library.h>

#include "csrc/dispatch/fallback.h"

// Opens a block of registrations. In it, `library` is a torch::Library, for a kernel that needs
// neither the device check nor the fallback of define().
#define ATEN_KERNELS TORCH_LIBRARY_IMPL(aten, PrivateUse1, library [[maybe_unused]])

namespace npu {
namespace detail {

// "add.Tensor" becomes {"aten::add", "Tensor"}.
c10::OperatorName operator_name(std::string_view name);

// Checks that all tensors are on one device. As in CUDA, a 0-d CPU tensor is exempt.
class DeviceCheck {
 public:
  explicit DeviceCheck(const c10::OperatorName& name) : name_(name) {}

  void operator()(In tensor) {
    if (!tensor.defined()) return;
    const c10::Device device = tensor.device();
    if (device == common_ || is_host_scalar(tensor)) return;
    if (common_) throw_mixed_devices(*common_, device, name_.name);
    common_ = device;
  }
  void operator()(MaybeIn tensor) {
    if (tensor) (*this)(*tensor);
  }
  void operator()(const at::ITensorListRef& tensors) {
    for (In tensor : tensors) (*this)(tensor);
  }
  void operator()(const auto& /*other*/) {}

 private:
  const c10::OperatorName& name_;
  std::optional<c10::Device> common_;
};

// There is one such type for each signature, not for each operator, which keeps the build short.
template <class Result, class... Parameters>
struct Kernel final : c10::OperatorKernel {
  Kernel(Result (*function)(Parameters...), std::string_view name)
      : function(function), name(operator_name(name)) {}

  Result operator()(Parameters... arguments) const {
    [[maybe_unused]] DeviceCheck check(name);
    (check(std::as_const(arguments)), ...);
    // Autocast must not change the dtypes of the operators that the kernel calls.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
    try {
      return function(arguments...);
    } catch (const Refusal& refusal) {
      return fall_back<Result(Parameters...)>(name, refusal,
                                              std::forward<Parameters>(arguments)...);
    }
  }

  Result (*function)(Parameters...);
  c10::OperatorName name;
};

void register_kernel(std::string_view name, c10::KernelFunction kernel,
                     c10::impl::CppSignature signature);

}  // namespace detail

// The kernel gets tensors of one device, and the operator falls back if it throws Refusal. Its out=
// and in-place forms need no kernels of their own: see substitutes.h.
//
// This calls the dispatcher directly. torch::Library::impl would instantiate a unique_ptr and infer
// a schema for each signature, which is slow to compile. The dispatcher
// still checks the C++ signature against that of the operator's other kernels.
template <class Result, class... Parameters>
void define(std::string_view name, Result (*function)(Parameters...)) {
  using Kernel = detail::Kernel<Result, Parameters...>;
  c10::OperatorKernel* functor = new Kernel(function, name);
  detail::register_kernel(name,
                          c10::KernelFunction::makeFromUnboxedFunctor<false, Kernel>(
                              std::unique_ptr<c10::OperatorKernel>(functor)),
                          c10::impl::CppSignature::make<Result(Parameters...)>());
}

}  // namespace npu
