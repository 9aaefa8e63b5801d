// The launch of fused attention for inference, which the operators of atb are built on too.
#pragma once

#include "csrc/ops/attention/caller_workspace.h"

namespace npu {

struct InferenceAttention {
  // Takes the counts of heads, the scale and the rarer options from the arguments.
  void launch(Arguments& a, HeldWorkspace& workspace) const;

  Tensor query, key, value, query_rope, key_rope, shift, mask;
  at::OptionalIntArrayRef query_lengths, key_lengths;
  std::string_view layout;
  int64_t block_size = 0;
  Tensor out, lse;
};

}  // namespace npu
