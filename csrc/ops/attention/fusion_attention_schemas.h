// The schemas of npu_fusion_attention and its variants. See Note [Dropout in attention].
#pragma once

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

// The backward operators are declared random too, since they regenerate the dropout mask.

inline constexpr Schema kFusionAttention(Randomness::kSeeded, R"(
    npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout,
        Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1.,
        float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
        int inner_precise=0, int[]? prefix=None, int[]? actual_seq_qlen=None,
        int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True,
        bool sync=False, str softmax_layout="", Tensor? sink=None, Tensor? dropout_mask=None,
        int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int))");

inline constexpr Schema kFusionAttentionGrad(Randomness::kSeeded, R"(
    npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num,
        str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None,
        Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None,
        Tensor? attention_in=None, float scale_value=1., float keep_prob=1.,
        int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0,
        int offset=0, int numels=0, int[]? prefix=None, int[]? actual_seq_qlen=None,
        int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True,
        bool sync=False, str softmax_layout="", Tensor? sink=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

inline constexpr Schema kFusionAttentionV3(Randomness::kSeeded, R"(
    npu_fusion_attention_v3(Tensor query, Tensor key, Tensor value, int head_num, str input_layout,
        Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1.,
        float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
        int inner_precise=0, SymInt[]? prefix=None, Tensor? actual_seq_qlen=None,
        Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True,
        bool sync=False, str softmax_layout="", Tensor? sink=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor))");

inline constexpr Schema kFusionAttentionGradV3(Randomness::kSeeded, R"(
    npu_fusion_attention_grad_v3(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num,
        str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None,
        Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None,
        Tensor? attention_in=None, float scale_value=1., float keep_prob=1.,
        int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0,
        Tensor? seed=None, Tensor? offset=None, SymInt[]? prefix=None, Tensor? actual_seq_qlen=None,
        Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True,
        bool sync=False, str softmax_layout="", Tensor? sink=None)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

inline constexpr Schema kFusionAttentionV3Out(Randomness::kSeeded, R"(
    npu_fusion_attention_v3.out(Tensor query, Tensor key, Tensor value, int head_num,
        str input_layout, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None,
        float scale=1., float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
        int inner_precise=0, int[]? prefix=None, Tensor? actual_seq_qlen=None,
        Tensor? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True,
        bool sync=False, str softmax_layout="", Tensor? sink=None, Tensor? workspace=None, *,
        Tensor(a!) attention_score, Tensor(b!) softmax_max, Tensor(c!) softmax_sum,
        Tensor(d!) softmax_out, Tensor(e!) seed, Tensor(f!) offset)
        -> (Tensor(a!), Tensor(b!), Tensor(c!), Tensor(d!), Tensor(e!), Tensor(f!)))");

inline constexpr Schema kFusionAttentionGradV3Out(Randomness::kSeeded, R"(
    npu_fusion_attention_grad_v3.out(Tensor query, Tensor key, Tensor value, Tensor dy,
        int head_num, str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None,
        Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None,
        Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.,
        float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
        int inner_precise=0, Tensor? seed=None, Tensor? offset=None, int[]? prefix=None,
        Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, int sparse_mode=0,
        bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None,
        Tensor? workspace=None, Tensor(a!) dq, Tensor(b!) dk, Tensor(c!) dv, Tensor(d!) dpse,
        Tensor(e!) dsink) -> (Tensor(a!), Tensor(b!), Tensor(c!), Tensor(d!), Tensor(e!)))");

using FusionAttentionArguments =
    Arguments<kFusionAttention, kFusionAttentionGrad, kFusionAttentionV3, kFusionAttentionGradV3,
              kFusionAttentionV3Out, kFusionAttentionGradV3Out>;

}  // namespace npu
