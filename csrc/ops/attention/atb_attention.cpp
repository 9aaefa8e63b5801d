// The attention operators of torch.ops.atb. The vendor runs them in its ATB library. Here they call
// CANN's fused inference attention, so they share its limits.
#include <numeric>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/attention/inference_attention.h"

namespace npu {
namespace {

using AtbArguments = Arguments<kAtbFlashAttention, kAtbFlashAttentionUnpad, kAtbPagedAttention,
                               kAtbPagedAttentionWorkspace, kAtbPagedAttentionMla>;

// Marks every argument as read, since several launches may follow. Returns false on meta tensors.
bool begin_atb_call(AtbArguments a) {
  a.accept({"query", "key|key_cache", "value|value_cache", "mask", "seq_len|context_lens",
            "block_table", "scale_value", "mla_vheadsize", "out", "workspace"});
  a.check(a.integer("num_heads") > 0 && a.integer("num_kv_heads") >= 0,
          "there must be at least one head");
  return !a.is_meta();
}

int64_t key_heads(AtbArguments a) {
  const int64_t heads = a.integer("num_kv_heads");
  return heads > 0 ? heads : a.integer("num_heads");
}

std::vector<int64_t> host_lengths(NamedArgument argument) {
  In given = argument.tensor();
  argument.check(given.dim() == 1 && !given.is_floating_point(), " must be a vector of integers");
  const Tensor host = given.to(at::kCPU, at::kLong).contiguous();
  return IntArrayRef(host.const_data_ptr<int64_t>(), host.numel()).vec();
}

// Returns [tokens, heads, head size]. The argument may also be [tokens, heads * head size].
Tensor with_head_dimension(NamedArgument argument, int64_t heads) {
  In tensor = argument.tensor();
  argument.check(tensor.dim() == 2 ? tensor.size(1) % heads == 0
                                   : tensor.dim() == 3 && tensor.size(1) == heads,
                 " has the shape ", tensor.sizes(), ", but needs ", heads, " heads for each token");
  return tensor.dim() == 3 ? tensor : tensor.unflatten(1, {heads, tensor.size(1) / heads});
}

// Copies each row, truncating it or padding it with zeros to the target's length.
void copy_resized_rows(CallerWorkspace& workspace, In source, In target) {
  const std::array<int64_t, 2> padding{0, target.size(-1) - source.size(-1)};
  workspace.launch(aclnn::ConstantPadNd, source, padding, Scalar(0), target);
}

// Fused attention needs one head size for query, key and value. Returns the tensor itself if it has
// that size, and otherwise an uninitialized buffer that does.
Tensor buffer_with_head_size(CallerWorkspace& workspace, In tensor, int64_t width) {
  if (tensor.size(-1) == width) return tensor;
  at::DimVector sizes(tensor.sizes());
  sizes.back() = width;
  return workspace.take(sizes, tensor.scalar_type());
}

Tensor padded_to_head_size(CallerWorkspace& workspace, In tensor, int64_t width) {
  Tensor wide = buffer_with_head_size(workspace, tensor, width);
  if (!wide.is_same(tensor)) copy_resized_rows(workspace, tensor, wide);
  return wide;
}

// Fused attention takes neither a bias nor a full mask for packed sequences, so this launches it
// once for each sequence.
void attend_with_mask(Arguments<kAtbFlashAttention, kAtbFlashAttentionUnpad> a,
                      CallerWorkspace& workspace, const InferenceAttention& packed,
                      IntArrayRef lengths) {
  const int64_t heads = packed.query.size(1);
  const int64_t longest = std::ranges::max(lengths);
  Tensor mask = a.tensor("mask");
  a.check_rank("mask", 2, 4);
  while (mask.dim() < 4) mask = mask.unsqueeze(mask.dim() == 2 ? 0 : 1);
  a.check(mask.scalar_type() == packed.query.scalar_type() && mask.size(2) >= longest &&
              mask.size(3) >= longest &&
              (mask.size(0) == 1 || mask.size(0) == std::ssize(lengths)) && mask.size(1) == 1,
          "mask must have the dtype of query, and be [S, S], [batch, S, S] or [batch, 1, S, S] "
          "with S at least ",
          longest);
  // A float16 mask is added to the scores. A bfloat16 mask hides the scores where it is not zero.
  const bool adds = mask.scalar_type() == at::kHalf;
  mask = mask.narrow(2, 0, longest).narrow(3, 0, longest);
  mask = adds ? mask.clamp_min(std::numeric_limits<at::Half>::lowest()) : mask.ne(0);

  int64_t start = 0;
  for (int64_t i = 0; i < std::ssize(lengths); start += lengths[i++]) {
    const int64_t length = lengths[i];
    const auto part = [&](In tensor) { return tensor.narrow(0, start, length).unsqueeze(0); };
    const Tensor sequence_mask =
        mask.narrow(0, i % mask.size(0), 1).narrow(2, 0, length).narrow(3, 0, length);
    InferenceAttention{.query = part(packed.query),
                       .key = part(packed.key),
                       .value = part(packed.value),
                       .bias = adds ? sequence_mask.expand({1, heads, length, length}) : Tensor(),
                       .mask = adds ? Tensor() : sequence_mask,
                       .layout = "BSND",
                       .out = part(packed.out)}
        .launch(a, workspace);
  }
}

Results atb_flash_attention(Arguments<kAtbFlashAttention, kAtbFlashAttentionUnpad> a) {
  if (!begin_atb_call(a)) return {};
  const std::vector<int64_t> lengths = host_lengths(a.arg("seq_len"));
  std::vector<int64_t> ends(lengths.size());
  std::partial_sum(lengths.begin(), lengths.end(), ends.begin());
  a.check(!ends.empty() && std::ranges::min(lengths) >= 0, "seq_len needs lengths, none negative");
  // The tensors may have unused tokens after the last sequence.
  const auto used = [&](NamedArgument argument, int64_t heads) {
    const Tensor tensor = with_head_dimension(argument, heads);
    a.check(tensor.size(0) >= ends.back(), "seq_len adds up to ", ends.back(), ", but ",
            argument.name(), " has ", tensor.size(0), " tokens");
    return tensor.narrow(0, 0, ends.back());
  };
  const Tensor query = used(a.arg("query"), a.integer("num_heads"));
  const Tensor key = used(a.arg("key"), key_heads(a));
  const Tensor value = used(a.arg("value"), key_heads(a));
  const Tensor out = used(a.arg("out"), a.integer("num_heads"));
  a.check(query.size(2) == key.size(2) && value.size(2) == out.size(2),
          "query needs heads as wide as those of key, and out as those of value");

  CallerWorkspace workspace(a);
  const int64_t width = (std::max(key.size(2), value.size(2)) + 15) / 16 * 16;
  const InferenceAttention packed{.query = padded_to_head_size(workspace, query, width),
                                  .key = padded_to_head_size(workspace, key, width),
                                  .value = padded_to_head_size(workspace, value, width),
                                  .query_lengths = ends,
                                  .key_lengths = ends,
                                  .layout = "TND",
                                  .out = buffer_with_head_size(workspace, out, width)};
  a.has("mask") ? attend_with_mask(a, workspace, packed, lengths) : packed.launch(a, workspace);
  if (!packed.out.is_same(out)) copy_resized_rows(workspace, packed.out, out);
  return {};
}

using PagedArguments =
    Arguments<kAtbPagedAttention, kAtbPagedAttentionWorkspace, kAtbPagedAttentionMla>;

// Each KV cache has the shape [blocks, block size, heads, head size].
void run_paged_attention(PagedArguments a, CallerWorkspace& workspace) {
  constexpr int64_t kLatent = 512;
  constexpr int64_t kRope = 64;
  const std::vector<int64_t> lengths = host_lengths(a.arg("context_lens"));
  const Tensor query = with_head_dimension(a.arg("query"), a.integer("num_heads")).unsqueeze(1);
  const Tensor out = with_head_dimension(a.arg("out"), a.integer("num_heads")).unsqueeze(1);
  a.check_rank("key_cache", 4, 4);
  a.check_rank("value_cache", 4, 4);
  In keys = a.tensor("key_cache");
  // MLA has no value cache. Its values are the first elements of the keys.
  In values = a.tensor("value_cache|key_cache");
  const int64_t width = keys.size(3);
  const int64_t value_width = a.integer("mla_vheadsize", values.size(3));
  a.check(keys.size(2) == key_heads(a) && values.sizes().slice(0, 3) == keys.sizes().slice(0, 3),
          "the caches must be [blocks, tokens of a block, ", key_heads(a), " heads, width]");
  a.check(value_width <= width && out.size(3) == value_width,
          "out needs heads as wide as the values, which may not be wider than the keys");
  a.check(query.size(0) == std::ssize(lengths), "context_lens needs a length for each of ",
          query.size(0), " queries");

  InferenceAttention attention{
      .key_lengths = lengths, .layout = "BSND", .block_size = keys.size(1), .out = out};
  if (values.is_same(keys) && value_width == kLatent && width == kLatent + kRope) {
    attention.query = query.narrow(3, 0, kLatent);
    attention.query_rope = query.narrow(3, kLatent, kRope);
    attention.key = attention.value = keys.narrow(3, 0, kLatent).flatten(2);
    attention.key_rope = keys.narrow(3, kLatent, kRope).flatten(2);
  } else {
    attention.query = query;
    attention.key = keys.flatten(2);
    attention.value = padded_to_head_size(workspace, values, width).flatten(2);
    attention.out = buffer_with_head_size(workspace, out, width);
  }
  attention.launch(a, workspace);
  if (!attention.out.is_same(out)) copy_resized_rows(workspace, attention.out, out);
}

Results paged_attention(Arguments<kAtbPagedAttention, kAtbPagedAttentionMla> a) {
  CallerWorkspace workspace(a);
  if (begin_atb_call(a)) run_paged_attention(a, workspace);
  return {};
}

Results paged_attention_workspace(Arguments<kAtbPagedAttentionWorkspace> a) {
  CallerWorkspace workspace(a, CallerWorkspace::kMeasuring);
  if (begin_atb_call(a)) run_paged_attention(a, workspace);
  return {a.result({SymInt(workspace.needed())}, at::kByte)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_operator<kAtbFlashAttention, atb_flash_attention>(library);
  define_operator<kAtbFlashAttentionUnpad, atb_flash_attention>(library);
  define_operator<kAtbPagedAttention, paged_attention>(library);
  define_operator<kAtbPagedAttentionWorkspace, paged_attention_workspace>(library);
  define_operator<kAtbPagedAttentionMla, paged_attention>(library);
}

}  // namespace npu
