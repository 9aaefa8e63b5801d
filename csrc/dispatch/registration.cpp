// The parts of kernel registration that are not templates. See registration.h.
#include "csrc/dispatch/registration.h"

namespace npu::detail {

c10::OperatorName operator_name(std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string prefix = name.find("::") == std::string_view::npos ? "aten::" : "";
  return {prefix + std::string(name.substr(0, dot)),
          std::string(name.substr(std::min(dot + 1, name.size())))};
}

void register_kernel(std::string_view name, c10::KernelFunction kernel,
                     c10::impl::CppSignature signature) {
  // A kernel stays registered while its handle lives. Other threads may still call it at exit.
  static auto& handles = *new std::vector<c10::RegistrationHandleRAII>;
  handles.push_back(c10::Dispatcher::singleton().registerImpl(
      operator_name(name), c10::DispatchKey::PrivateUse1, std::move(kernel), signature,
      /*inferred_function_schema=*/nullptr, "registered by torch_npu"));
}

}  // namespace npu::detail
