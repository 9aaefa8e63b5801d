// Registers kernels for ATen's operators.
#pragma once

#include <torch/library.h>

#include "csrc/dispatch/fallback.h"

// Opens a block of registrations, in which `library` is a torch::Library.
#define ATEN_KERNELS TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)

namespace npu {
namespace detail {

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
struct Kernel {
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

// "add.Tensor" becomes {"aten::add", "Tensor"}.
c10::OperatorName operator_name(std::string_view name);

}  // namespace detail

// The kernel gets tensors of one device, and the operator falls back if it throws Refusal. Its out=
// and in-place forms need no kernels of their own: see substitutes.h.
template <class Result, class... Parameters>
void define(torch::Library& library, const std::string& name, Result (*function)(Parameters...)) {
  library.impl(name.c_str(),
               detail::Kernel<Result, Parameters...>{function, detail::operator_name(name)});
}

}  // namespace npu
