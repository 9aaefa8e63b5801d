// Attention for inference: a whole prompt, or a step of decoding over a cache.
#include "csrc/ops/attention/inference_attention.h"

#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr std::string_view kHeads = "num_heads|num_query_heads";
constexpr std::string_view kKeyHeads = "num_key_value_heads|num_kv_heads";
constexpr std::string_view kScale = "scale|softmax_scale|scale_value";
constexpr std::string_view kResultScale = "quant_scale2|quant_scale_out";
constexpr std::string_view kWantsLse = "softmax_lse_flag|return_softmax_lse";

ScalarType result_label(Arguments& a) {
  In query = a.tensor("query");
  In rope = a.tensor("query_rope");
  const ScalarType plain = query.itemsize() > 1 ? query.scalar_type()
                           : rope.defined()     ? rope.scalar_type()
                                                : at::kHalf;
  return a.dtype("out_dtype", a.tensor(kResultScale).defined() ? at::kChar : plain);
}

SymInt value_width(Arguments& a, std::string_view layout, int64_t heads) {
  In value = a.tensor("value");
  const bool paged = a.tensor("block_table").defined();
  const int64_t rank = std::ssize(layout);
  a.check_rank("value", paged ? 3 : rank, paged ? 5 : rank);
  const ScalarType label =
      a.dtype("value_dtype", value.scalar_type() == at::kInt ? kInt4 : label_of(value));
  const SymInt last = unpacked_size(value, -1, label);
  if (value.dim() == 5) return value.sym_size(2) * last;
  const int64_t key_heads = a.integer(kKeyHeads);
  return (paged ? value.dim() == 3 : layout == "BSH") ? last / (key_heads > 0 ? key_heads : heads)
                                                      : last;
}

// The attention, and the logarithms of its sums, which are empty unless they are wanted.
Results make_results(Arguments& a) {
  a.choice("input_layout",
           {"BSH", "BSND", "BNSD", "TND", "NTD", "NSD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD",
            "NTD_TND", "TND_NTD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD"});
  const std::string_view both = a.text("input_layout");
  const std::string_view layout = both.substr(0, both.find('_'));
  const int64_t heads = a.integer(kHeads);
  a.check(heads > 0, "there must be at least one head");
  a.check_rank("query", std::ssize(layout), std::ssize(layout));
  a.accept({"query_dtype", kKeyHeads});
  In query = a.tensor("query");
  const auto shape_as = [&](std::string_view letters, const SymInt& width) {
    Shape shape;
    for (const char letter : letters) {
      const size_t dim = layout.find(letter);
      shape.push_back(letter == 'D'         ? width
                      : letter == 'H'       ? width * heads
                      : dim < layout.size() ? query.sym_size(static_cast<int64_t>(dim))
                                            : SymInt(letter == 'N' ? heads : 1));
    }
    return shape;
  };
  const std::string_view result_layout = layout == both ? both : both.substr(layout.size() + 1);
  const bool packed = layout == "TND" || layout == "NTD";
  return {
      a.result(shape_as(result_layout, value_width(a, layout, heads)), holder_of(result_label(a))),
      a.flag(kWantsLse) ? a.result(shape_as(packed ? "TND" : "BNSD", 1), at::kFloat)
                        : a.no_result()};
}

void attend(Arguments& a, HeldWorkspace& workspace, c10::ArrayRef<IValue> results) {
  In out = results[0].toTensor();
  InferenceAttention{.query = a.typed("query"),
                     .key = a.typed("key"),
                     .value = a.typed("value"),
                     .query_rope = a.typed("query_rope"),
                     .key_rope = a.typed("key_rope"),
                     .shift = a.tensor("pse_shift"),
                     .mask = a.tensor("atten_mask"),
                     .query_lengths = a.integers("actual_seq_lengths|actual_seq_qlen"),
                     .key_lengths = a.integers("actual_seq_lengths_kv|actual_seq_kvlen"),
                     .layout = a.text("input_layout"),
                     .block_size = a.integer("block_size"),
                     .out = labelled(out, a.dtype("out_dtype", out.scalar_type())),
                     .lse = results[1].toTensor()}
      .launch(a, workspace);
}

Results fused_attention(Arguments& a) {
  Results results = make_results(a);
  HeldWorkspace workspace(a);
  attend(a, workspace, results);
  return results;
}

Results write_fused_attention(Arguments& a) {
  const c10::ArrayRef<IValue> results = a["out"].toListRef();
  a.check(results.size() == 2, "out needs two tensors, the attention and softmax_lse");
  HeldWorkspace workspace(a);
  attend(a, workspace, results);
  return {};
}

// See Note [Operators that write].
Results fused_attention_out(Arguments& a) {
  const c10::List<Tensor> out{a.tensor("attention_out"), a.tensor("softmax_lse")};
  a.call(c10::str('_', a.operator_name(), "_out_writing"), {{"out", out}});
  return {out.get(0), out.get(1)};
}

Results max_workspace(Arguments& a) {
  HeldWorkspace workspace(a, HeldWorkspace::kMeasuring);
  attend(a, workspace, make_results(a));
  In query = a.tensor("query");
  return {a.result({blocks_in(workspace.needed(), query.element_size())}, query.scalar_type())};
}

void refuse_on_950(Arguments& a) {
  a.check(!chip().is_950, "the Ascend 950 lacks it. Use npu_fused_infer_attention_score.");
}

Results prompt_attention(Arguments& a) {
  refuse_on_950(a);
  const Tensor out = make_results(a)[0].toTensor();
  // The modes 10 to 14 are those from 0 to 4, in high precision.
  const int64_t mode = a.integer("sparse_mode");
  const bool precise = mode >= 10 && mode <= 14;
  a.launch(aclnn::PromptFlashAttentionV3, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("pse_shift"), a.tensor("atten_mask"), a.integers("actual_seq_lengths"),
           a.integers("actual_seq_lengths_kv"), a.tensor("deq_scale1"), a.tensor("quant_scale1"),
           a.tensor("deq_scale2"), a.tensor("quant_scale2"), a.tensor("quant_offset2"),
           a.integer(kHeads), a.real(kScale), a.integer("pre_tokens"), a.integer("next_tokens"),
           a.text("input_layout"), a.integer(kKeyHeads), precise ? mode - 10 : mode,
           precise ? 0 : 1, out);
  return {out};
}

Results incremental_attention(Arguments& a) {
  refuse_on_950(a);
  const Tensor out = a.result_like(a.tensor("query"), result_label(a));
  a.launch(aclnn::IncreFlashAttentionV4, a.tensor("query"), TensorList(a.tensor("key")),
           TensorList(a.tensor("value")), a.tensor("pse_shift"), a.tensor("atten_mask"),
           a.integers("actual_seq_lengths"), a.tensor("dequant_scale1"), a.tensor("quant_scale1"),
           a.tensor("dequant_scale2"), a.tensor("quant_scale2"), a.tensor("quant_offset2"),
           a.tensor("antiquant_scale"), a.tensor("antiquant_offset"), a.tensor("block_table"),
           a.tensor("kv_padding_size"), a.integer(kHeads), a.real(kScale), a.text("input_layout"),
           a.integer(kKeyHeads), a.integer("block_size"), a.integer("inner_precise"), out);
  return {out};
}

// The operator, its out form, and the maker of its workspace have the same arguments.
void define_fused_attention(torch::Library& library, std::string_view name,
                            std::string_view arguments) {
  const auto schema = [&](const char* before, const char* after, const char* end) {
    return c10::str(before, name, after, '(', arguments.substr(arguments.find("Tensor")), end);
  };
  define_operator(library, schema("", "", ") -> (Tensor, Tensor)"), fused_attention);
  define_operator(library, schema("_", "_get_max_workspace", ") -> Tensor"), max_workspace);
  define_operator(library,
                  schema("_", "_out_writing", ", Tensor? workspace=None, Tensor(a!)[] out) -> ()"),
                  write_fused_attention);
  define_composite(library,
                   schema("", ".out",
                          ", Tensor? workspace=None, Tensor(a!) attention_out, Tensor(b!) "
                          "softmax_lse) -> (Tensor(a!), Tensor(b!))"),
                   fused_attention_out);
}

constexpr std::string_view kFirstArguments = R"(
    Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None,
    SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None,
    Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None,
    Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? antiquant_scale=None,
    Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None,
    Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None,
    Tensor? value_antiquant_offset=None, Tensor? block_table=None,
    Tensor? query_padding_size=None, Tensor? kv_padding_size=None,
    Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None,
    SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None,
    Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0,
    int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH",
    int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,
    int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,
    bool softmax_lse_flag=False)";

constexpr std::string_view kSecondArguments = R"(
    Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, Tensor? key_rope=None,
    Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None,
    SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale_query=None,
    Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None,
    Tensor? dequant_scale_value=None, Tensor? dequant_offset_value=None,
    Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None,
    Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None,
    int num_query_heads=1, int num_key_value_heads=0, float softmax_scale=1.0,
    int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH",
    int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0,
    int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False,
    int? query_dtype=None, int? key_dtype=None, int? value_dtype=None,
    int? query_rope_dtype=None, int? key_rope_dtype=None, int? key_shared_prefix_dtype=None,
    int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None,
    int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None,
    int? dequant_scale_key_rope_dtype=None, int? out_dtype=None)";

}  // namespace

void InferenceAttention::launch(Arguments& a, HeldWorkspace& workspace) const {
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  const bool second = a.has("dequant_scale_key");
  const Tensor key_scale = second ? a.typed("dequant_scale_key") : a.tensor("key_antiquant_scale");
  const Tensor value_scale =
      second ? a.typed("dequant_scale_value") : a.tensor("value_antiquant_scale");
  const bool wants_lse = a.flag(kWantsLse);
  // Each version adds tensors in the middle, and numbers before the results.
  const auto run = [&](auto& entry, const auto&... more_tensors) {
    return [&](auto... more_numbers) {
      workspace.launch(
          entry, query, TensorList(key), TensorList(value), shift, mask, query_lengths, key_lengths,
          a.tensor("dequant_scale1"),
          a.tensor(chip().is_950 ? "quant_scale1|quant_scale_p" : "quant_scale1"),
          a.tensor("dequant_scale2"), a.tensor(kResultScale),
          a.tensor("quant_offset2|quant_offset_out"), a.tensor("antiquant_scale"),
          a.tensor("antiquant_offset"), a.tensor("block_table"), a.tensor("query_padding_size"),
          a.tensor("kv_padding_size"), key_scale,
          a.tensor("key_antiquant_offset|dequant_offset_key"), value_scale,
          a.tensor("value_antiquant_offset|dequant_offset_value"), a.tensor("key_shared_prefix"),
          a.tensor("value_shared_prefix"), a.integers("actual_shared_prefix_len"), query_rope,
          key_rope, std::nullopt, more_tensors..., a.integer(kHeads), a.real(kScale),
          a.integer("pre_tokens", kFar), a.integer("next_tokens", kFar), layout,
          a.integer(kKeyHeads), a.integer("sparse_mode"), a.integer("inner_precise"), block_size,
          a.integer("antiquant_mode"), wants_lse, a.integer("key_antiquant_mode|key_quant_mode"),
          a.integer("value_antiquant_mode|value_quant_mode"), more_numbers..., out,
          wants_lse ? lse : Tensor());
    };
  };
  const Tensor query_scale = a.typed("dequant_scale_query");
  In sink = a.tensor("learnable_sink");
  const int64_t query_mode = a.integer("query_quant_mode");
  if (chip().is_950) {
    run(aclnn::FusedInferAttentionScoreV5, query_scale, sink, std::nullopt, std::nullopt)(
        query_mode, int64_t{0});
  } else if (second) {
    run(aclnn::FusedInferAttentionScoreV4, query_scale, sink)(query_mode);
  } else {
    run(aclnn::FusedInferAttentionScoreV3)();
  }
}

NPU_OPERATORS {
  define_fused_attention(library, "npu_fused_infer_attention_score", kFirstArguments);
  define_fused_attention(library, "npu_fused_infer_attention_score_v2", kSecondArguments);
  define_operator(library, R"(
      _npu_fused_infer_attention_score_infer_output(Tensor query, Tensor value, *,
          str input_layout="BSH", Tensor? quant_scale2=None, Tensor? block_table=None,
          int num_heads=1, int num_key_value_heads=0, bool softmax_lse_flag=False,
          Tensor? query_rope=None) -> (Tensor, Tensor))",
                  make_results);
  define_operator(library, R"(
      _npu_fused_infer_attention_score_v2_infer_output(Tensor query, Tensor value, *,
          int? query_dtype=None, int? value_dtype=None, str input_layout="BSH",
          Tensor? quant_scale_out=None, Tensor? block_table=None, int num_query_heads=1,
          int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None,
          int? out_dtype=None) -> (Tensor, Tensor))",
                  make_results);
  define_operator(library, R"(
      npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *,
          Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,
          int[]? actual_seq_lengths=None, Tensor? deq_scale1=None, Tensor? quant_scale1=None,
          Tensor? deq_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None,
          int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0,
          str input_layout="BSH", int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None,
          int sparse_mode=0) -> Tensor)",
                  prompt_attention);
  define_operator(library, R"(
      npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *,
          Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,
          SymInt[]? actual_seq_lengths=None, Tensor? antiquant_scale=None,
          Tensor? antiquant_offset=None, Tensor? block_table=None, Tensor? dequant_scale1=None,
          Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None,
          Tensor? quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1,
          float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,
          int block_size=0, int inner_precise=1) -> Tensor)",
                  incremental_attention);
}

}  // namespace npu
