// The launch of CANN's fused inference attention, which the operators of torch.ops.atb use too.
#pragma once

#include "csrc/ops/attention/caller_workspace.h"

namespace npu {

struct InferenceAttention {
  // Reads the head counts, the scale and the less common options from the arguments.
  void launch(InferenceArguments a, CallerWorkspace& workspace) const;

  Tensor query, key, value, query_rope, key_rope, bias, mask;
  at::OptionalIntArrayRef query_lengths, key_lengths;
  std::string_view layout;
  int64_t block_size = 0;
  Tensor out, lse;
};

}  // namespace npu
