// The schemas of the operators that launch CANN's fused inference attention.
#pragma once

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

// The operator, its out= overload and its workspace query share their arguments. These are macros
// so that the compiler can join them to the rest of each schema.
#define INFER_ATTENTION_ARGUMENTS                                                                \
  "Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None, " \
  "SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "                    \
  "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, "        \
  "Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? antiquant_scale=None, "        \
  "Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None, "                            \
  "Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, "                      \
  "Tensor? value_antiquant_offset=None, Tensor? block_table=None, "                              \
  "Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "                              \
  "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "                           \
  "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "    \
  "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, "                    \
  "int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout=\"BSH\", "            \
  "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, "        \
  "int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, "                 \
  "bool softmax_lse_flag=False"

inline constexpr Schema kInferAttention("npu_fused_infer_attention_score(" INFER_ATTENTION_ARGUMENTS
                                        ") -> (Tensor, Tensor)");
inline constexpr Schema kInferAttentionWorkspace(
    "_npu_fused_infer_attention_score_get_max_workspace(" INFER_ATTENTION_ARGUMENTS ") -> Tensor");
inline constexpr Schema kInferAttentionWriting(
    "_npu_fused_infer_attention_score_out_writing(" INFER_ATTENTION_ARGUMENTS
    ", Tensor? workspace=None, Tensor(a!)[] out) -> ()");
inline constexpr Schema kInferAttentionOut(
    "npu_fused_infer_attention_score.out(" INFER_ATTENTION_ARGUMENTS
    ", Tensor? workspace=None, Tensor(a!) attention_out, Tensor(b!) softmax_lse)"
    " -> (Tensor(a!), Tensor(b!))");

#undef INFER_ATTENTION_ARGUMENTS

#define INFER_ATTENTION_V2_ARGUMENTS                                                              \
  "Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, Tensor? key_rope=None, "   \
  "Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, "             \
  "SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale_query=None, " \
  "Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, "                             \
  "Tensor? dequant_scale_value=None, Tensor? dequant_offset_value=None, "                         \
  "Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, "                           \
  "Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None, "      \
  "int num_query_heads=1, int num_key_value_heads=0, float softmax_scale=1.0, "                   \
  "int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout=\"BSH\", "             \
  "int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, "           \
  "int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, "                  \
  "int? query_dtype=None, int? key_dtype=None, int? value_dtype=None, "                           \
  "int? query_rope_dtype=None, int? key_rope_dtype=None, int? key_shared_prefix_dtype=None, "     \
  "int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, "                    \
  "int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None, "                      \
  "int? dequant_scale_key_rope_dtype=None, int? out_dtype=None"

inline constexpr Schema kInferAttentionV2(
    "npu_fused_infer_attention_score_v2(" INFER_ATTENTION_V2_ARGUMENTS ") -> (Tensor, Tensor)");
inline constexpr Schema kInferAttentionV2Workspace(
    "_npu_fused_infer_attention_score_v2_get_max_workspace(" INFER_ATTENTION_V2_ARGUMENTS
    ") -> Tensor");
inline constexpr Schema kInferAttentionV2Writing(
    "_npu_fused_infer_attention_score_v2_out_writing(" INFER_ATTENTION_V2_ARGUMENTS
    ", Tensor? workspace=None, Tensor(a!)[] out) -> ()");
inline constexpr Schema kInferAttentionV2Out(
    "npu_fused_infer_attention_score_v2.out(" INFER_ATTENTION_V2_ARGUMENTS
    ", Tensor? workspace=None, Tensor(a!) attention_out, Tensor(b!) softmax_lse)"
    " -> (Tensor(a!), Tensor(b!))");

#undef INFER_ATTENTION_V2_ARGUMENTS

inline constexpr Schema kAtbFlashAttention(R"(
    _npu_flash_attention(Tensor query, Tensor key, Tensor value, Tensor mask, Tensor seq_len,
        float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ())");

inline constexpr Schema kAtbFlashAttentionUnpad(R"(
    _npu_flash_attention_unpad(Tensor query, Tensor key, Tensor value, Tensor seq_len,
        float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ())");

inline constexpr Schema kAtbPagedAttention(R"(
    _npu_paged_attention(Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads,
        int num_heads, float scale_value, Tensor block_table, Tensor context_lens, Tensor(a!) out,
        *, Tensor? workspace=None) -> ())");

inline constexpr Schema kAtbPagedAttentionWorkspace(R"(
    _npu_paged_attention_get_workspace(Tensor query, Tensor key_cache, Tensor value_cache,
        int num_kv_heads, int num_heads, float scale_value, Tensor block_table, Tensor context_lens,
        Tensor(a!) out) -> Tensor)");

inline constexpr Schema kAtbPagedAttentionMla(R"(
    _npu_paged_attention_mla(Tensor query, Tensor key_cache, int num_kv_heads, int num_heads,
        float scale_value, Tensor block_table, Tensor context_lens, int mla_vheadsize,
        Tensor(a!) out) -> ())");

using InferenceArguments =
    Arguments<kInferAttention, kInferAttentionWorkspace, kInferAttentionWriting, kInferAttentionV2,
              kInferAttentionV2Workspace, kInferAttentionV2Writing, kAtbFlashAttention,
              kAtbFlashAttentionUnpad, kAtbPagedAttention, kAtbPagedAttentionWorkspace,
              kAtbPagedAttentionMla>;

}  // namespace npu
