// What autograd does with an operator that has no derivative. Older releases of torch leave that
// to a custom device.
#include <torch/version.h>

#if TORCH_VERSION_MINOR < 10
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, library) {
  library.fallback(torch::autograd::basicAutogradNotImplementedFallback());
}
#endif
