// The one way in which an aclnn operator is run:
//
//   launch(aclnn::Add, self, other, alpha, out);
//
// The launch finds the device and the stream from the tensors, uploads host scalars by value,
// skips empty results, stages operands whose layout the entry cannot read, and owns every handle.
//
// Note [Refusals]
// The installed CANN alone decides what it can do. When a first phase refuses a call, the launch
// tries again in a wider dtype that holds every value, and otherwise throws Refusal. An operator
// may catch that and compose its result from others; if it does not, fallback.h takes over. So an
// operator must not change its arguments before its last launch.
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
  kExactly,   // with no second try in a wider dtype
  kAlways,    // exactly, and even with no result to fill, since other ranks wait for it
  kMoving,    // only moves elements, so integers of their size can stand for any dtype
  kResizing,  // waits, and shrinks each result to the shape that the device found
};

// Scratch memory that the caller holds, in place of the allocator's. Nothing is then staged, since
// a stand-in would not live as long.
struct Workspace {
  std::span<char> memory;
  bool only_measure = false;  // launches nothing
  uint64_t needed = 0;        // for any lengths, where the entry can tell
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

// The reason for a refusal, or nothing if the call was launched.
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

// The same, but false instead of a Refusal.
template <Launch kHow = Launch::kOrdinary, class... Parameters>
[[nodiscard]] bool try_launch(aclnn::Entry<void(Parameters...)>& entry,
                              std::type_identity_t<Passed<Parameters>>... arguments) {
  const Argument erased[] = {arguments...};
  return !detail::try_launch(entry, detail::plan<Parameters...>, erased, kHow);
}

}  // namespace npu
