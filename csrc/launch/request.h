// A launch on its way, as launch.cpp and staging.cpp pass it to each other.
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

  // CANN knows nothing of the conjugate and negative bits.
  bool needs_gathering(size_t position, In tensor) const {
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

// With the tensors as they are.
MaybeRefusal attempt(const Request& request);
MaybeRefusal attempt_unwatched(const Request& request);
MaybeRefusal attempt_watched(const Request& request);

// After a refusal. See Note [Refusals].
MaybeRefusal attempt_in_other_dtypes(const Request& request, const std::string& reason);

// With stand-ins for host scalars, and for tensors whose layout the entry cannot read.
MaybeRefusal attempt_staged(const Request& request);

}  // namespace npu::detail
