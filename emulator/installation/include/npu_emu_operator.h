// Defines a custom aclnn operator for the emulator. Declare its C signature as aclnn_entry.h
// describes, and write a kernel on CPU tensors as kernel.h describes:
//
//   namespace aclnn { ACLNN(Twice, const aclTensor* x, OUT aclTensor* out); }
//   EMULATED_OPERATOR(Twice, [](emu::In x, emu::Out out) { out.copy_(x * 2); });
//
// The library then exports aclnnTwiceGetWorkspaceSize and aclnnTwice, which accept any dtype.
#pragma once

#include "emulator/opapi/custom.h"
#include "emulator/opapi/kernel.h"

#define EMULATED_OPERATOR(name, ...)                                                         \
  KERNEL(name, __VA_ARGS__);                                                                 \
  using Phases##name = ::emu::Phases<::aclnn::name, kernel_##name, decltype(::aclnn::name)>; \
  EMULATED_FUNCTION(aclnn##name##GetWorkspaceSize, Phases##name::first);                     \
  EMULATED_FUNCTION(aclnn##name, Phases##name::second)

// A macro cannot list the parameters, so the name is exported as an indirect function that resolves
// to the implementation.
#define EMULATED_FUNCTION(name, function)                 \
  extern "C" auto* resolve_##name() { return &function; } \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] decltype(function) name

namespace emu {

template <const auto& kEntry, const Kernel& kKernel, class Entry>
struct Phases;

template <const auto& kEntry, const Kernel& kKernel, class... Parameters>
struct Phases<kEntry, kKernel, aclnn::Entry<void(Parameters...)>> {
  static constexpr auto kLimits = [] {
    std::array<ParameterLimits, sizeof...(Parameters)> limits{};
    limits.fill({{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}, 0, aclnn::kMaxRank});
    return limits;
  }();
  static constexpr Operator kOperator{kEntry, kKernel, kLimits, UINT8_MAX, Shapes::kAny};

  static aclnnStatus first(Parameters... arguments, uint64_t* workspace_size,
                           aclOpExecutor** executor) {
    const Word words[] = {aclnn::to_word(arguments)...};
    return npuEmuPlan(&kOperator, words, workspace_size, executor);
  }

  static aclnnStatus second(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                            aclrtStream stream) {
    return npuEmuLaunch(&kOperator, workspace, workspace_size, executor, stream);
  }
};

}  // namespace emu
