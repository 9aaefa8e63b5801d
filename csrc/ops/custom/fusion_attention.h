#pragma once

#include <optional>
#include <string>
#include <vector>

#include "csrc/ops/tensors.h"

namespace npu {

// The arguments of npu_fusion_attention that its gradient needs too.
struct AttentionOptions {
  using Integers = std::optional<std::vector<int64_t>>;
  static constexpr int64_t kAllTokens = 2147483647;

  int64_t heads;
  std::string layout;
  Tensor shift;  // "pse"
  Tensor mask;
  double scale = 1;
  double keep_probability = 1;
  int64_t tokens_before = kAllTokens;
  int64_t tokens_after = kAllTokens;
  int64_t precision = 0;
  Integers prefix, query_ends, key_ends;
  int64_t sparse_mode = 0;
  int64_t seed = 0;  // of the dropout; 0 draws one from the device's generator
  int64_t offset = 0;
  Tensor kept_dropout_mask;  // in a graph, whose seed changes with each replay
};

// The attention's output, with autograd.
Tensor fusion_attention(In query, In key, In value, const AttentionOptions& options);

}  // namespace npu
