// Launches that use a workspace which the caller provides.
//
// An ordinary launch takes its workspace from the allocator and frees it at once. That is wrong
// when a graph's task is updated, because the task runs at a later replay. So such operators take a
// tensor `workspace`, and each has a companion operator that allocates one of the right size.
#pragma once

#include <c10/util/strides.h>

#include "csrc/launch/alias.h"
#include "csrc/ops/attention/inference_schemas.h"

namespace npu {

class CallerWorkspace {
 public:
  enum Purpose : uint8_t {
    kRunning,    // launches in the argument `workspace`, or as usual if there is none
    kMeasuring,  // launches nothing, and only adds up the size that is needed
  };

  explicit CallerWorkspace(InferenceArguments a, Purpose purpose = kRunning)
      : call_(a), memory_(a.tensor("workspace")), measuring_(purpose == kMeasuring) {
    a.check(!memory_.defined() || a.is_meta() ||
                (memory_.device() == a.tensor("query").device() && memory_.is_contiguous()),
            "workspace must be a contiguous tensor on the query's device");
  }

  // The size in bytes, which is known after a measuring pass.
  int64_t needed() const { return needed_; }

  // Allocates a temporary tensor in a part of the workspace that later launches do not overwrite.
  Tensor take(IntArrayRef sizes, ScalarType dtype) {
    const auto item = static_cast<int64_t>(c10::elementSize(dtype));
    const int64_t start = taken_;
    taken_ += (c10::multiply_integers(sizes) * item + kAlignment - 1) / kAlignment * kAlignment;
    require(0);
    if (!memory_.defined()) return call_.result(c10::fromIntArrayRefSlow(sizes), dtype);
    const int64_t offset = memory_.storage_offset() * memory_.element_size() + start;
    return tensor_over(memory_.storage(), sizes, c10::contiguous_strides(sizes),
                       (offset + item - 1) / item, dtype);
  }

  template <class... Parameters>
  void launch(aclnn::Entry<void(Parameters...)>& entry,
              std::type_identity_t<Passed<Parameters>>... arguments) {
    if (call_.is_meta() || (!measuring_ && !memory_.defined()))
      return call_.launch(entry, arguments...);
    call_.refuse_unread();
    const Argument erased[] = {arguments...};
    Workspace scratch{.only_measure = measuring_};
    if (memory_.defined()) {
      scratch.memory =
          std::span(static_cast<char*>(memory_.data_ptr()), memory_.nbytes()).subspan(taken_);
    }
    detail::launch(entry, detail::plan<Parameters...>, erased, Launch::kExactly, &scratch);
    require(scratch.needed);
  }

 private:
  static constexpr int64_t kAlignment = 512;

  void require(uint64_t scratch_bytes) {
    needed_ = std::max(needed_, taken_ + static_cast<int64_t>(scratch_bytes));
    call_.check(!memory_.defined() || std::cmp_less_equal(needed_, memory_.nbytes()),
                "workspace is too small: this call needs at least ", needed_, " bytes");
  }

  OperatorCall call_;
  In memory_;
  bool measuring_;
  int64_t taken_ = 0;
  int64_t needed_ = 0;
};

}  // namespace npu
