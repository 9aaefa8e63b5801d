// The schemas of the sparse attention operators that decompositions.cpp defines.
#pragma once

#include "csrc/dispatch/custom/named_arguments.h"

namespace npu {

inline constexpr Schema kLightningIndexerGrad(R"(
    npu_lightning_indexer_grad(Tensor query, Tensor key, Tensor dy, Tensor sparse_indices,
        Tensor weights, Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None,
        str? layout="BSND", int? sparse_mode=3, int? pre_tokens=9223372036854775807,
        int? next_tokens=9223372036854775807) -> (Tensor, Tensor, Tensor))");

inline constexpr Schema kSparseLightningIndexerGradKlLoss(R"(
    npu_sparse_lightning_indexer_grad_kl_loss(Tensor query, Tensor key, Tensor query_index,
        Tensor key_index, Tensor weights, Tensor sparse_indices, Tensor softmax_max,
        Tensor softmax_sum, float scale_value, *, Tensor? query_rope=None, Tensor? key_rope=None,
        SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None, str? layout='BSND',
        int? sparse_mode=3, int? pre_tokens=9223372036854775807,
        int? next_tokens=9223372036854775807, Tensor? sinks=None)
        -> (Tensor, Tensor, Tensor, Tensor))");

inline constexpr Schema kSparseFlashAttentionGrad(R"(
    npu_sparse_flash_attention_grad(Tensor query, Tensor key, Tensor value, Tensor sparse_indices,
        Tensor d_out, Tensor out, Tensor softmax_max, Tensor softmax_sum, float scale_value,
        int sparse_block_size, Tensor? query_rope=None, Tensor? key_rope=None,
        Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, str? layout="BSND",
        int? sparse_mode=3, int? pre_tokens=9223372036854775807,
        int? next_tokens=9223372036854775807, int? attention_mode=0)
        -> (Tensor, Tensor, Tensor, Tensor, Tensor))");

inline constexpr Schema kQuantLightningIndexer(R"(
    npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights,
        Tensor query_dequant_scale, Tensor key_dequant_scale, int query_quant_mode,
        int key_quant_mode, *, Tensor? actual_seq_lengths_query=None,
        Tensor? actual_seq_lengths_key=None, Tensor? block_table=None, str layout_query="BSND",
        str layout_key="BSND", int sparse_count=2048, int sparse_mode=3,
        int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807,
        int? query_dtype=None, int? key_dtype=None) -> Tensor)");

inline constexpr Schema kKvQuantSparseFlashAttention(R"(
    npu_kv_quant_sparse_flash_attention(Tensor query, Tensor key, Tensor value,
        Tensor sparse_indices, float scale_value, int key_quant_mode, int value_quant_mode, *,
        Tensor? key_dequant_scale=None, Tensor? value_dequant_scale=None, Tensor? block_table=None,
        Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_kv=None,
        int sparse_block_size=1, str layout_query="BSND", str layout_kv="BSND", int sparse_mode=3,
        int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807,
        int attention_mode=0, int quant_scale_repo_mode=1, int tile_size=128, int rope_head_dim=64,
        int? key_dtype=None, int? value_dtype=None, Tensor? sinks=None) -> Tensor)");

using SparseArguments =
    Arguments<kLightningIndexerGrad, kSparseLightningIndexerGradKlLoss, kSparseFlashAttentionGrad,
              kQuantLightningIndexer, kKvQuantSparseFlashAttention>;

}  // namespace npu
