// The attention operators of the namespace atb. The vendor runs them in its ATB library; here they
// are calls of fused attention for inference, so they share its limits.
#include <numeric>

#include "abi/aclnn/layout.h"
#include "csrc/dispatch/custom/operator.h"
#include "csrc/ops/attention/inference_attention.h"

namespace npu {
namespace {

// Reads every argument, since several launches may follow. False if only shapes are wanted.
bool begin(Arguments& a) {
  a.accept({"query", "key|key_cache", "value|value_cache", "mask", "seq_len|context_lens",
            "block_table", "scale_value", "mla_vheadsize", "out", "workspace"});
  a.check(a.integer("num_heads") > 0 && a.integer("num_kv_heads") >= 0,
          "there must be at least one head");
  return !a.is_meta();
}

int64_t key_heads(Arguments& a) {
  return a.integer(a.integer("num_kv_heads") > 0 ? "num_kv_heads" : "num_heads");
}

std::vector<int64_t> lengths_in(Arguments& a, std::string_view name) {
  In given = a.tensor(name);
  a.check(given.dim() == 1 && !given.is_floating_point(), name, " must be a vector of integers");
  const Tensor host = given.to(at::kCPU, at::kLong).contiguous();
  return IntArrayRef(host.const_data_ptr<int64_t>(), host.numel()).vec();
}

// [tokens, heads, width], from that or from [tokens, heads * width].
Tensor in_heads(Arguments& a, std::string_view name, int64_t heads) {
  In tensor = a.tensor(name);
  a.check(tensor.dim() == 2 ? tensor.size(1) % heads == 0
                            : tensor.dim() == 3 && tensor.size(1) == heads,
          name, " has the shape ", tensor.sizes(), ", but needs ", heads, " heads for each token");
  return tensor.dim() == 3 ? tensor : tensor.unflatten(1, {heads, tensor.size(1) / heads});
}

// Cuts each row, or fills it up with zeros.
void fit_rows(HeldWorkspace& workspace, In source, In target) {
  const std::array<int64_t, 2> padding{0, target.size(-1) - source.size(-1)};
  workspace.launch(aclnn::ConstantPadNd, source, padding, Scalar(0), target);
}

// Fused attention takes heads of one width only. This is the tensor itself if it has that width.
Tensor room_for(HeldWorkspace& workspace, In tensor, int64_t width) {
  if (tensor.size(-1) == width) return tensor;
  at::DimVector sizes(tensor.sizes());
  sizes.back() = width;
  return workspace.take(sizes, tensor.scalar_type());
}

Tensor widened(HeldWorkspace& workspace, In tensor, int64_t width) {
  Tensor wide = room_for(workspace, tensor, width);
  if (!wide.is_same(tensor)) fit_rows(workspace, tensor, wide);
  return wide;
}

// Fused attention takes neither a bias nor a whole mask for packed sequences, so each gets a
// launch.
void attend_with_mask(Arguments& a, HeldWorkspace& workspace, const InferenceAttention& packed,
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
  // One of float16 is added to the scores. One of bfloat16 hides them where it is not zero.
  const bool adds = mask.scalar_type() == at::kHalf;
  mask = mask.narrow(2, 0, longest).narrow(3, 0, longest);
  mask = adds ? mask.clamp_min(std::numeric_limits<at::Half>::lowest()) : mask.ne(0);

  int64_t start = 0;
  for (int64_t i = 0; i < std::ssize(lengths); start += lengths[i++]) {
    const int64_t length = lengths[i];
    const auto part = [&](In tensor) { return tensor.narrow(0, start, length).unsqueeze(0); };
    const Tensor own =
        mask.narrow(0, i % mask.size(0), 1).narrow(2, 0, length).narrow(3, 0, length);
    InferenceAttention{.query = part(packed.query),
                       .key = part(packed.key),
                       .value = part(packed.value),
                       .shift = adds ? own.expand({1, heads, length, length}) : Tensor(),
                       .mask = adds ? Tensor() : own,
                       .layout = "BSND",
                       .out = part(packed.out)}
        .launch(a, workspace);
  }
}

Results flash_attention(Arguments& a) {
  if (!begin(a)) return {};
  const std::vector<int64_t> lengths = lengths_in(a, "seq_len");
  std::vector<int64_t> ends(lengths.size());
  std::partial_sum(lengths.begin(), lengths.end(), ends.begin());
  a.check(!ends.empty() && std::ranges::min(lengths) >= 0, "seq_len needs lengths, none negative");
  // Tokens may follow the last sequence.
  const auto used = [&](std::string_view name, int64_t heads) {
    const Tensor tensor = in_heads(a, name, heads);
    a.check(tensor.size(0) >= ends.back(), "seq_len adds up to ", ends.back(), ", but ", name,
            " has ", tensor.size(0), " tokens");
    return tensor.narrow(0, 0, ends.back());
  };
  const Tensor query = used("query", a.integer("num_heads"));
  const Tensor key = used("key", key_heads(a));
  const Tensor value = used("value", key_heads(a));
  const Tensor out = used("out", a.integer("num_heads"));
  a.check(query.size(2) == key.size(2) && value.size(2) == out.size(2),
          "query needs heads as wide as those of key, and out as those of value");

  HeldWorkspace workspace(a);
  const int64_t width = (std::max(key.size(2), value.size(2)) + 15) / 16 * 16;
  const InferenceAttention packed{.query = widened(workspace, query, width),
                                  .key = widened(workspace, key, width),
                                  .value = widened(workspace, value, width),
                                  .query_lengths = ends,
                                  .key_lengths = ends,
                                  .layout = "TND",
                                  .out = room_for(workspace, out, width)};
  a.has("mask") ? attend_with_mask(a, workspace, packed, lengths) : packed.launch(a, workspace);
  if (!packed.out.is_same(out)) fit_rows(workspace, packed.out, out);
  return {};
}

// A cache is [blocks, tokens of a block, heads, width].
void attend_to_pages(Arguments& a, HeldWorkspace& workspace) {
  constexpr int64_t kLatent = 512;
  constexpr int64_t kRope = 64;
  const std::vector<int64_t> lengths = lengths_in(a, "context_lens");
  const Tensor query = in_heads(a, "query", a.integer("num_heads")).unsqueeze(1);
  const Tensor out = in_heads(a, "out", a.integer("num_heads")).unsqueeze(1);
  a.check_rank("key_cache", 4, 4);
  a.check_rank("value_cache", 4, 4);
  In keys = a.tensor("key_cache");
  // Without a cache of their own, the values are the start of the keys.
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
    attention.value = widened(workspace, values, width).flatten(2);
    attention.out = room_for(workspace, out, width);
  }
  attention.launch(a, workspace);
  if (!attention.out.is_same(out)) fit_rows(workspace, attention.out, out);
}

Results paged_attention(Arguments& a) {
  HeldWorkspace workspace(a);
  if (begin(a)) attend_to_pages(a, workspace);
  return {};
}

Results paged_attention_workspace(Arguments& a) {
  HeldWorkspace workspace(a, HeldWorkspace::kMeasuring);
  if (begin(a)) attend_to_pages(a, workspace);
  return {a.result({SymInt(workspace.needed())}, at::kByte)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(atb, library) {
  define_operator(library, R"(
      _npu_flash_attention(Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seq_len,
          float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ())",
                  flash_attention);
  define_operator(library, R"(
      _npu_flash_attention_unpad(Tensor query, Tensor key, Tensor value, Tensor seq_len,
          float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ())",
                  flash_attention);
  define_operator(library, R"(
      _npu_paged_attention(Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads,
          int num_heads, float scale_value, Tensor block_table, Tensor context_lens,
          Tensor(a!) out, *, Tensor? workspace=None) -> ())",
                  paged_attention);
  define_operator(library, R"(
      _npu_paged_attention_get_workspace(Tensor query, Tensor key_cache, Tensor value_cache,
          int num_kv_heads, int num_heads, float scale_value, Tensor block_table,
          Tensor context_lens, Tensor(a!) out) -> Tensor)",
                  paged_attention_workspace);
  define_operator(library, R"(
      _npu_paged_attention_mla(Tensor query, Tensor key_cache, int num_kv_heads, int num_heads,
          float scale_value, Tensor block_table, Tensor context_lens, int mla_vheadsize,
          Tensor(a!) out) -> ())",
                  paged_attention);
}

}  // namespace npu
