// The fast inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer.
#include <ATen/ops/_transformer_encoder_layer_fwd_native.h>
#include "csrc/dispatch/registration.h"

namespace npu {
namespace {

// Splits [batch, length, 3 * width] into queries, keys and values of [batch, heads, length, depth].
std::vector<Tensor> split_heads(In projected, int64_t heads) {
  return projected.unflatten(-1, {3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
}

std::tuple<Tensor, Tensor, Tensor> transform_bias_rescale_qkv(In projected, In bias,
                                                              int64_t heads) {
  const auto parts = split_heads(projected + bias, heads);
  return {(parts[0] / std::sqrt(parts[0].size(-1))).contiguous(), parts[1].contiguous(),
          parts[2].contiguous()};
}

std::tuple<Tensor, Tensor> multi_head_attention(In query, In key, In value, int64_t /*width*/,
                                                int64_t heads, In weight, In bias, In out_weight,
                                                In out_bias, MaybeIn mask, bool with_weights,
                                                bool average, std::optional<int64_t> mask_type) {
  const auto weights = weight.chunk(3);
  const auto biases = bias.chunk(3);
  const auto project = [&](In source, size_t part) {
    return at::linear(source, weights[part], biases[part])
        .unflatten(-1, {heads, -1})
        .transpose(1, 2);
  };
  const Tensor queries = project(query, 0);
  const Tensor scores = (queries / std::sqrt(queries.size(-1))).matmul(project(key, 1).mT());
  const Tensor probabilities = is_given(mask)
                                   ? at::_masked_softmax(scores, mask->to(at::kBool), 3, mask_type)
                                   : scores.softmax(3);
  const Tensor out = at::linear(probabilities.matmul(project(value, 2)).transpose(1, 2).flatten(2),
                                out_weight, out_bias);
  return {out, !with_weights ? Tensor() : average ? probabilities.mean(1) : probabilities};
}

}  // namespace

ATEN_KERNELS {
  define("_transform_bias_rescale_qkv", transform_bias_rescale_qkv);
  define("_native_multi_head_attention", multi_head_attention);
  library.impl("_transformer_encoder_layer_fwd", at::native::transformer_encoder_layer_forward);
  // nn.TransformerEncoder makes a nested tensor only if this is true, and the NPU has no nested
  // tensors.
  library.impl(
      "_nested_tensor_from_mask_left_aligned", +[](In /*tensor*/, In /*mask*/) { return false; });
}

}  // namespace npu
