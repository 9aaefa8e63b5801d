// Registers autograd's fallback for operators without a derivative. Before 2.10, torch leaves that
// to the backend.
#include <torch/version.h>

#if TORCH_VERSION_MINOR < 10
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, library) {
  library.fallback(torch::autograd::basicAutogradNotImplementedFallback());
}
#endif
