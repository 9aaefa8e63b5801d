// Attention for inference: the prefill of a whole prompt, or a decoding step over a KV cache.
#include "csrc/ops/attention/inference_attention.h"

#include "abi/aclnn/attention.h"
#include "csrc/dispatch/custom/operator.h"

namespace npu {
namespace {

constexpr const char* kHeads = "num_heads|num_query_heads";
constexpr const char* kOutputScale = "quant_scale2|quant_scale_out";
constexpr const char* kWantsLse = "softmax_lse_flag|return_softmax_lse";

constexpr Schema kInferAttentionOutputs(R"(
    _npu_fused_infer_attention_score_infer_output(Tensor query, Tensor value, *,
        str input_layout="BSH", Tensor? quant_scale2=None, Tensor? block_table=None,
        int num_heads=1, int num_key_value_heads=0, bool softmax_lse_flag=False,
        Tensor? query_rope=None) -> (Tensor, Tensor))");

constexpr Schema kInferAttentionV2Outputs(R"(
    _npu_fused_infer_attention_score_v2_infer_output(Tensor query, Tensor value, *,
        int? query_dtype=None, int? value_dtype=None, str input_layout="BSH",
        Tensor? quant_scale_out=None, Tensor? block_table=None, int num_query_heads=1,
        int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None,
        int? out_dtype=None) -> (Tensor, Tensor))");

constexpr Schema kPromptFlashAttention(R"(
    npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None,
        Tensor? atten_mask=None, Tensor? pse_shift=None, int[]? actual_seq_lengths=None,
        Tensor? deq_scale1=None, Tensor? quant_scale1=None, Tensor? deq_scale2=None,
        Tensor? quant_scale2=None, Tensor? quant_offset2=None, int num_heads=1,
        float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0, str input_layout="BSH",
        int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, int sparse_mode=0)
        -> Tensor)");

constexpr Schema kIncreFlashAttention(R"(
    npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None,
        Tensor? atten_mask=None, Tensor? pse_shift=None, SymInt[]? actual_seq_lengths=None,
        Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? block_table=None,
        Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None,
        Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? kv_padding_size=None,
        int num_heads=1, float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,
        int block_size=0, int inner_precise=1) -> Tensor)");

using OutputDtypeArguments =
    Arguments<kInferAttention, kInferAttentionWorkspace, kInferAttentionV2,
              kInferAttentionV2Workspace, kInferAttentionOutputs, kInferAttentionV2Outputs,
              kPromptFlashAttention, kIncreFlashAttention>;

ScalarType attention_output_dtype(OutputDtypeArguments a) {
  In query = a.tensor("query");
  In rope = a.tensor("query_rope");
  const ScalarType plain = query.itemsize() > 1 ? query.scalar_type()
                           : rope.defined()     ? rope.scalar_type()
                                                : at::kHalf;
  return a.dtype("out_dtype", a.tensor(kOutputScale).defined() ? at::kChar : plain);
}

using OutputShapeArguments = Arguments<kInferAttention, kInferAttentionWorkspace, kInferAttentionV2,
                                       kInferAttentionV2Workspace, kInferAttentionOutputs,
                                       kInferAttentionV2Outputs, kPromptFlashAttention>;

SymInt value_head_size(OutputShapeArguments a, std::string_view layout, int64_t heads) {
  In value = a.tensor("value");
  const bool paged = a.tensor("block_table").defined();
  const int64_t rank = std::ssize(layout);
  a.check_rank("value", paged ? 3 : rank, paged ? 5 : rank);
  const ScalarType logical_dtype =
      a.dtype("value_dtype", value.scalar_type() == at::kInt ? kInt4 : logical_dtype_of(value));
  const SymInt last = unpacked_size(value, -1, logical_dtype);
  if (value.dim() == 5) return value.sym_size(2) * last;
  const int64_t key_heads = a.integer("num_key_value_heads");
  return (paged ? value.dim() == 3 : layout == "BSH") ? last / (key_heads > 0 ? key_heads : heads)
                                                      : last;
}

// Allocates the attention output and the log-sum-exp, which is empty unless the call asks for it.
Results allocate_attention_outputs(OutputShapeArguments a) {
  a.choice("input_layout",
           {"BSH", "BSND", "BNSD", "TND", "NTD", "NSD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD",
            "NTD_TND", "TND_NTD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD"});
  const std::string_view both = a.text("input_layout");
  const std::string_view layout = both.substr(0, both.find('_'));
  const int64_t heads = a.integer(kHeads);
  a.check(heads > 0, "there must be at least one head");
  a.check_rank("query", std::ssize(layout), std::ssize(layout));
  a.accept({"query_dtype", "num_key_value_heads"});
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
  const std::string_view output_layout = layout == both ? both : both.substr(layout.size() + 1);
  const bool packed = layout == "TND" || layout == "NTD";
  return {a.result(shape_as(output_layout, value_head_size(a, layout, heads)),
                   storage_dtype_of(attention_output_dtype(a))),
          a.flag(kWantsLse) ? a.result(shape_as(packed ? "TND" : "BNSD", 1), at::kFloat)
                            : a.no_result()};
}

using AttendArguments =
    Arguments<kInferAttention, kInferAttentionWorkspace, kInferAttentionWriting, kInferAttentionV2,
              kInferAttentionV2Workspace, kInferAttentionV2Writing>;

void attend(AttendArguments a, CallerWorkspace& workspace, c10::ArrayRef<IValue> results) {
  In out = results[0].toTensor();
  InferenceAttention{.query = a.typed("query"),
                     .key = a.typed("key"),
                     .value = a.typed("value"),
                     .query_rope = a.typed("query_rope"),
                     .key_rope = a.typed("key_rope"),
                     .bias = a.tensor("pse_shift"),
                     .mask = a.tensor("atten_mask"),
                     .query_lengths = a.integers("actual_seq_lengths|actual_seq_qlen"),
                     .key_lengths = a.integers("actual_seq_lengths_kv|actual_seq_kvlen"),
                     .layout = a.text("input_layout"),
                     .block_size = a.integer("block_size"),
                     .out = reinterpreted(out, a.dtype("out_dtype", out.scalar_type())),
                     .lse = results[1].toTensor()}
      .launch(a, workspace);
}

Results fused_attention(Arguments<kInferAttention, kInferAttentionV2> a) {
  Results results = allocate_attention_outputs(a);
  CallerWorkspace workspace(a);
  attend(a, workspace, results);
  return results;
}

Results write_fused_attention(Arguments<kInferAttentionWriting, kInferAttentionV2Writing> a) {
  const c10::ArrayRef<IValue> results = a["out"].toListRef();
  a.check(results.size() == 2, "out needs two tensors, the attention and softmax_lse");
  CallerWorkspace workspace(a);
  attend(a, workspace, results);
  return {};
}

// See Note [Operators that write].
Results fused_attention_out(Arguments<kInferAttentionOut, kInferAttentionV2Out> a) {
  const c10::List<Tensor> out{a.tensor("attention_out"), a.tensor("softmax_lse")};
  if (a.has("dequant_scale_key")) {
    a.call<kInferAttentionV2Writing>({{"out", out}});
  } else {
    a.call<kInferAttentionWriting>({{"out", out}});
  }
  return {out.get(0), out.get(1)};
}

Results max_workspace(Arguments<kInferAttentionWorkspace, kInferAttentionV2Workspace> a) {
  CallerWorkspace workspace(a, CallerWorkspace::kMeasuring);
  attend(a, workspace, allocate_attention_outputs(a));
  In query = a.tensor("query");
  return {a.result({blocks_in(workspace.needed(), query.element_size())}, query.scalar_type())};
}

void refuse_on_950(OperatorCall a) {
  a.check(!chip().is_950, "the Ascend 950 lacks it. Use npu_fused_infer_attention_score.");
}

Results prompt_attention(Arguments<kPromptFlashAttention> a) {
  refuse_on_950(a);
  const Tensor out = allocate_attention_outputs(a)[0].toTensor();
  // Modes 10 to 14 are modes 0 to 4 in high precision.
  const int64_t mode = a.integer("sparse_mode");
  const bool precise = mode >= 10 && mode <= 14;
  a.launch(aclnn::PromptFlashAttentionV3, a.tensor("query"), a.tensor("key"), a.tensor("value"),
           a.tensor("pse_shift"), a.tensor("atten_mask"), a.integers("actual_seq_lengths"),
           a.integers("actual_seq_lengths_kv"), a.tensor("deq_scale1"), a.tensor("quant_scale1"),
           a.tensor("deq_scale2"), a.tensor("quant_scale2"), a.tensor("quant_offset2"),
           a.integer("num_heads"), a.real("scale_value"), a.integer("pre_tokens"),
           a.integer("next_tokens"), a.text("input_layout"), a.integer("num_key_value_heads"),
           precise ? mode - 10 : mode, precise ? 0 : 1, out);
  return {out};
}

Results incremental_attention(Arguments<kIncreFlashAttention> a) {
  refuse_on_950(a);
  const Tensor out = a.result_like(a.tensor("query"), attention_output_dtype(a));
  a.launch(aclnn::IncreFlashAttentionV4, a.tensor("query"), TensorList(a.tensor("key")),
           TensorList(a.tensor("value")), a.tensor("pse_shift"), a.tensor("atten_mask"),
           a.integers("actual_seq_lengths"), a.tensor("dequant_scale1"), a.tensor("quant_scale1"),
           a.tensor("dequant_scale2"), a.tensor("quant_scale2"), a.tensor("quant_offset2"),
           a.tensor("antiquant_scale"), a.tensor("antiquant_offset"), a.tensor("block_table"),
           a.tensor("kv_padding_size"), a.integer("num_heads"), a.real("scale_value"),
           a.text("input_layout"), a.integer("num_key_value_heads"), a.integer("block_size"),
           a.integer("inner_precise"), out);
  return {out};
}

}  // namespace

void InferenceAttention::launch(InferenceArguments a, CallerWorkspace& workspace) const {
  constexpr int64_t kNoLimit = std::numeric_limits<int32_t>::max();
  const bool is_v2 = a.has("dequant_scale_key");
  const Tensor key_scale = is_v2 ? a.typed("dequant_scale_key") : a.tensor("key_antiquant_scale");
  const Tensor value_scale =
      is_v2 ? a.typed("dequant_scale_value") : a.tensor("value_antiquant_scale");
  const bool wants_lse = a.flag(kWantsLse);
  // Each later version of the entry adds tensors in the middle, and scalars before the outputs.
  const auto run = [&](auto& entry, const auto&... more_tensors) {
    return [&](auto... more_scalars) {
      workspace.launch(
          entry, query, TensorList(key), TensorList(value), bias, mask, query_lengths, key_lengths,
          a.tensor("dequant_scale1"),
          chip().is_950 ? a.tensor("quant_scale1|quant_scale_p") : a.tensor("quant_scale1"),
          a.tensor("dequant_scale2"), a.tensor(kOutputScale),
          a.tensor("quant_offset2|quant_offset_out"), a.tensor("antiquant_scale"),
          a.tensor("antiquant_offset"), a.tensor("block_table"), a.tensor("query_padding_size"),
          a.tensor("kv_padding_size"), key_scale,
          a.tensor("key_antiquant_offset|dequant_offset_key"), value_scale,
          a.tensor("value_antiquant_offset|dequant_offset_value"), a.tensor("key_shared_prefix"),
          a.tensor("value_shared_prefix"), a.integers("actual_shared_prefix_len"), query_rope,
          key_rope, std::nullopt, more_tensors..., a.integer(kHeads),
          a.real("scale|softmax_scale|scale_value"), a.integer("pre_tokens", kNoLimit),
          a.integer("next_tokens", kNoLimit), layout, a.integer("num_key_value_heads|num_kv_heads"),
          a.integer("sparse_mode"), a.integer("inner_precise"), block_size,
          a.integer("antiquant_mode"), wants_lse, a.integer("key_antiquant_mode|key_quant_mode"),
          a.integer("value_antiquant_mode|value_quant_mode"), more_scalars..., out,
          wants_lse ? lse : Tensor());
    };
  };
  const Tensor query_scale = a.typed("dequant_scale_query");
  In sink = a.tensor("learnable_sink");
  const int64_t query_mode = a.integer("query_quant_mode");
  if (chip().is_950) {
    run(aclnn::FusedInferAttentionScoreV5, query_scale, sink, std::nullopt, std::nullopt)(
        query_mode, int64_t{0});
  } else if (is_v2) {
    run(aclnn::FusedInferAttentionScoreV4, query_scale, sink)(query_mode);
  } else {
    run(aclnn::FusedInferAttentionScoreV3)();
  }
}

NPU_OPERATORS {
  define_operator<kInferAttention, fused_attention>(library);
  define_operator<kInferAttentionWorkspace, max_workspace>(library);
  define_operator<kInferAttentionWriting, write_fused_attention>(library);
  define_composite<kInferAttentionOut, fused_attention_out>(library);
  define_operator<kInferAttentionV2, fused_attention>(library);
  define_operator<kInferAttentionV2Workspace, max_workspace>(library);
  define_operator<kInferAttentionV2Writing, write_fused_attention>(library);
  define_composite<kInferAttentionV2Out, fused_attention_out>(library);
  define_operator<kInferAttentionOutputs, allocate_attention_outputs>(library);
  define_operator<kInferAttentionV2Outputs, allocate_attention_outputs>(library);
  define_operator<kPromptFlashAttention, prompt_attention>(library);
  define_operator<kIncreFlashAttention, incremental_attention>(library);
}

}  // namespace npu
