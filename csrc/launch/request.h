// A launch in progress, as the files of the launch path pass it to each other.
#pragma once

#include "csrc/launch/launch.h"

namespace npu::detail {

struct Request {
  template <class Visit>
  void for_each_tensor(const Visit& visit) const {
    for (size_t position = 0; position < entry.kinds.size(); ++position) {
      if (entry.kinds[position] > aclnn::Kind::kTensorList) continue;
      for (In tensor : arguments[position].items<Tensor>()) visit(position, tensor);
    }
  }

  // CANN ignores the conjugate and negative bits, and some parameters must be contiguous.
  bool needs_contiguous_copy(size_t position, In tensor) const {
    return tensor.is_conj() || tensor.is_neg() ||
           (entry.dense.contains(position) && !tensor.is_contiguous());
  }

  aclnn::Declaration& entry;
  Planner planner;
  const Argument* arguments;
  Launch how;
  Workspace* workspace;
  DeviceIndex device = -1;
};

// Launches with the tensors as they are, with no staging and no retry.
MaybeRefusal launch_once(const Request& request);
MaybeRefusal launch_unobserved(const Request& request);
MaybeRefusal launch_observed(const Request& request);

// Retries a call that was refused. See Note [Refusals].
MaybeRefusal retry_in_other_dtypes(const Request& request, const std::string& reason);

// Launches with temporaries in place of host scalars and of tensors whose layout the entry cannot
// read.
MaybeRefusal launch_staged(const Request& request);

}  // namespace npu::detail
