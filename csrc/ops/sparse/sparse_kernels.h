// Registers kernels for sparse tensors. See Note [Sparse tensors].
#pragma once

#include "csrc/dispatch/registration.h"

namespace npu::sparse {

using Keys = std::initializer_list<c10::DispatchKey>;

inline constexpr c10::DispatchKey kCoo = c10::DispatchKey::SparsePrivateUse1;
inline constexpr c10::DispatchKey kCompressed = c10::DispatchKey::SparseCsrPrivateUse1;

void register_kernel(c10::DispatchKey key, std::string_view name, c10::KernelFunction kernel,
                     std::optional<c10::impl::CppSignature> signature = std::nullopt);

// Like npu::define(), for the given layouts.
template <class Result, class... Parameters>
void define_for(Keys keys, std::string_view name, Result (*function)(Parameters...)) {
  using Kernel = npu::detail::Kernel<Result, Parameters...>;
  for (const c10::DispatchKey key : keys) {
    c10::OperatorKernel* functor = new Kernel(function, name);
    register_kernel(key, name,
                    c10::KernelFunction::makeFromUnboxedFunctor<false, Kernel>(
                        std::unique_ptr<c10::OperatorKernel>(functor)),
                    c10::impl::CppSignature::make<Result(Parameters...)>());
  }
}

// Defines out= and in-place forms, which call the functional operator and assign its result.
void define_forms(Keys keys, std::string_view functional,
                  std::initializer_list<std::string_view> forms);

}  // namespace npu::sparse
