// In older releases of torch, ldexp is an implicit composite on every device. It then has no
// derivative of its own, so a kernel for it would lose the gradient.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace npu::compat {

inline bool ldexp_takes_kernels() {
  return !c10::Dispatcher::singleton()
              .findSchemaOrThrow("aten::ldexp", "Tensor")
              .hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
}

}  // namespace npu::compat
