// The one function that runs an aclnn operator:
//
//   launch(aclnn::Add, self, other, alpha, out);
//
// It finds the device and the stream from the tensors, uploads host scalars by value, skips calls
// with empty outputs, stages operands whose layout the entry cannot read, and owns every handle.
//
// Note [Refusals]
// Only the installed CANN decides what it supports. When a first phase refuses a call, the launch
// retries in a wider dtype that holds every value, and otherwise throws Refusal. An operator may
// catch that and decompose into other operators. If it does not, dispatch/fallback.h takes over. So
// an operator must not modify its arguments before its last launch.
#pragma once

#include <c10/util/Exception.h>

#include <utility>

#include "csrc/launch/arguments.h"

namespace npu {

struct Refusal : c10::Error {
  explicit Refusal(const std::string& reason) : c10::Error(reason) {}
};

enum class Launch : uint8_t {
  kOrdinary,
  kExactly,   // is not retried in a wider dtype
  kAlways,    // like kExactly, but runs even with empty outputs, as other ranks wait for it
  kMoving,    // only moves elements, so any dtype can be retried as integers of its size
  kResizing,  // synchronizes, and shrinks each output to the shape that the device computed
};

// A workspace that the caller owns, used instead of one from the allocator. No operand is staged
// then, since a temporary would not live as long.
struct Workspace {
  std::span<char> memory;
  bool only_measure = false;  // launches nothing
  uint64_t needed = 0;        // when measuring, the maximum for any lengths if the entry reports it
};

namespace detail {

using Planner = aclnnStatus (*)(void* symbol, const aclnn::Word* arguments,
                                uint64_t* workspace_size, aclOpExecutor** executor);

template <class... Parameters>
aclnnStatus plan(void* symbol, const aclnn::Word* arguments, uint64_t* workspace_size,
                 aclOpExecutor** executor) {
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const auto function =
        reinterpret_cast<aclnnStatus (*)(Parameters..., uint64_t*, aclOpExecutor**)>(symbol);
    return function(aclnn::from_word<Parameters>(arguments[kIndex])..., workspace_size, executor);
  }(std::index_sequence_for<Parameters...>());
}

// The reason for a refusal, or nullopt if the call was launched.
using MaybeRefusal = std::optional<std::string>;

MaybeRefusal try_launch(aclnn::Declaration& entry, Planner planner, const Argument* arguments,
                        Launch how, Workspace* workspace = nullptr);
void launch(aclnn::Declaration& entry, Planner planner, const Argument* arguments, Launch how,
            Workspace* workspace = nullptr);

}  // namespace detail

template <Launch kHow = Launch::kOrdinary, class... Parameters>
void launch(aclnn::Entry<void(Parameters...)>& entry,
            std::type_identity_t<Passed<Parameters>>... arguments) {
  const Argument erased[] = {arguments...};
  detail::launch(entry, detail::plan<Parameters...>, erased, kHow);
}

// Like launch(), but returns false instead of throwing Refusal.
template <Launch kHow = Launch::kOrdinary, class... Parameters>
[[nodiscard]] bool try_launch(aclnn::Entry<void(Parameters...)>& entry,
                              std::type_identity_t<Passed<Parameters>>... arguments) {
  const Argument erased[] = {arguments...};
  return !detail::try_launch(entry, detail::plan<Parameters...>, erased, kHow);
}

}  // namespace npu
