// What the operators that communicate have in common.
#pragma once

#include "csrc/ops/custom/named_arguments.h"
#include "csrc/ops/request.h"

namespace npu {

// comm_mode picks the engine that moves the bytes, which cannot change the result.
inline void accept_engine(Arguments& a) { a.choice("comm_mode", {"ai_cpu", "aiv", "ccu"}); }

// For an entry that other ranks wait for, so that it must run even if it has no result to fill.
template <class... Parameters>
void launch_always(Arguments& a, In first, aclnn::Entry<void(Parameters...)>& entry,
                   std::type_identity_t<Passed<Parameters>>... arguments) {
  a.refuse_unread();
  if (a.is_meta()) return;
  const Argument erased[] = {arguments...};
  const detail::Request request{entry, detail::plan<Parameters...>, erased, Launch::kExactly,
                                first.device().index()};
  request.for_each_tensor([&](size_t /*position*/, In tensor) {
    a.check(is_npu(tensor) && tensor.device() == first.device(),
            "its tensors must be on one NPU, but one is on ", tensor.device());
  });
  if (const detail::Outcome refused = detail::attempt_staged(request)) throw Refusal(*refused);
}

}  // namespace npu
