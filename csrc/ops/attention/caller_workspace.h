// Launches whose scratch memory the caller holds.
//
// An ordinary launch takes its workspace from the allocator and gives it back at once. That is
// wrong for the update of a graph's task, which runs at some later replay. So such operators take a
// tensor `workspace`, and have a twin that makes one of the right size.
#pragma once

#include <c10/util/strides.h>

#include "csrc/dispatch/custom/named_arguments.h"
#include "csrc/launch/alias.h"

namespace npu {

class HeldWorkspace {
 public:
  enum Purpose : uint8_t {
    kRunning,    // in the argument `workspace`, or without it as any operator
    kMeasuring,  // launches nothing, and finds out what is needed
  };

  explicit HeldWorkspace(Arguments& a, Purpose purpose = kRunning)
      : a_(a), memory_(a.tensor("workspace")), measuring_(purpose == kMeasuring) {
    a.check(!memory_.defined() || a.is_meta() ||
                (memory_.device() == a.tensor("query").device() && memory_.is_contiguous()),
            "workspace must be a contiguous tensor on the query's device");
  }

  // In bytes, after measuring.
  int64_t needed() const { return needed_; }

  // A temporary tensor, which stays clear of later launches' scratch memory.
  Tensor take(IntArrayRef sizes, ScalarType dtype) {
    const auto item = static_cast<int64_t>(c10::elementSize(dtype));
    const int64_t start = taken_;
    taken_ += (c10::multiply_integers(sizes) * item + kAlignment - 1) / kAlignment * kAlignment;
    require(0);
    if (!memory_.defined()) return a_.result(c10::fromIntArrayRefSlow(sizes), dtype);
    const int64_t offset = memory_.storage_offset() * memory_.element_size() + start;
    return tensor_over(memory_.storage(), sizes, c10::contiguous_strides(sizes),
                       (offset + item - 1) / item, dtype);
  }

  template <class... Parameters>
  void launch(aclnn::Entry<void(Parameters...)>& entry,
              std::type_identity_t<Passed<Parameters>>... arguments) {
    if (a_.is_meta() || (!measuring_ && !memory_.defined())) return a_.launch(entry, arguments...);
    a_.refuse_unread();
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
    a_.check(!memory_.defined() || std::cmp_less_equal(needed_, memory_.nbytes()),
             "workspace is too small: this call needs at least ", needed_, " bytes");
  }

  Arguments& a_;
  In memory_;
  bool measuring_;
  int64_t taken_ = 0;
  int64_t needed_ = 0;
};

}  // namespace npu
