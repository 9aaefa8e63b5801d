// What runs in place of an operator that has no kernel, or that CANN refuses: the first of
// substitutes.h that applies, else the CPU. That is counted, warned of once, and can be forbidden.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>

#include "csrc/launch/launch.h"

namespace npu {

c10::BoxedKernel fallback_kernel(std::string reason);

template <class Signature, class... Arguments>
decltype(auto) fall_back(const c10::OperatorName& name, const Refusal& refusal,
                         Arguments&&... arguments) {
  const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), name.overload_name.c_str());
  return c10::impl::BoxedKernelWrapper<Signature>::call(fallback_kernel(refusal.msg()), op,
                                                        c10::DispatchKeySet(),
                                                        std::forward<Arguments>(arguments)...);
}

}  // namespace npu
