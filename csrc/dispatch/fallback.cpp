#include "csrc/dispatch/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include "csrc/backend/generator.h"
#include "csrc/dispatch/substitutes.h"
#include "csrc/launch/fallback_counts.h"

namespace npu {
namespace {

// CUDA too takes these from the host.
bool may_be_on_host(const c10::Argument& parameter) {
  const std::string& name = parameter.name();
  return name == "indices" || name == "batch_sizes" || name.ends_with("lengths");
}

// The CPU would accept a mixture that the device's own kernel must refuse.
DeviceIndex common_device(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  std::optional<c10::Device> common;
  const auto check = [&](const c10::IValue& value) {
    if (!value.isTensor() || !value.toTensor().defined() || is_host_scalar(value.toTensor()))
      return;
    const c10::Device device = value.toTensor().device();
    if (common && common != device) throw_mixed_devices(*common, device, schema.name());
    common = device;
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (may_be_on_host(schema.arguments()[i])) continue;
    check(arguments[i]);
    if (arguments[i].isList()) std::ranges::for_each(arguments[i].toListRef(), check);
  }
  return common && common->type() == kNpu ? common->index() : DeviceIndex{-1};
}

// The numbers must follow the device's generator, so that its seed and saved state reproduce them.
at::Generator host_generator(const c10::IValue& given, DeviceIndex device) {
  const RandomState state = next_random_state(given.toOptional<at::Generator>(), device);
  const uint64_t mixed = (state.seed ^ state.offset * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  return at::detail::createCPUGenerator(mixed ^ mixed >> 32);
}

class FallbackKernel final : public c10::OperatorKernel {
 public:
  explicit FallbackKernel(std::string reason) : reason_(std::move(reason)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    const c10::FunctionSchema& schema = op.schema();
    const size_t count = schema.arguments().size();
    const DeviceIndex device = common_device(schema, torch::jit::last(*stack, count));
    if (run_substitute(op, *stack)) return;
    const CpuFallbackScope fallback(c10::toString(op.operator_name()), reason_);
    if (const auto position = schema.argumentIndexWithName("generator")) {
      c10::IValue& generator = torch::jit::peek(*stack, *position, count);
      generator = host_generator(generator, device);
    }
    at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
  }

 private:
  std::string reason_;
};

}  // namespace

c10::BoxedKernel fallback_kernel(std::string reason) {
  return c10::BoxedKernel::makeFromFunctor(std::make_unique<FallbackKernel>(std::move(reason)));
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(
      torch::CppFunction::makeFromBoxedKernel(fallback_kernel("it has no NPU kernel")));
}

}  // namespace npu
