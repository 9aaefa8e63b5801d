"""Sharding rules for attention, rotary position embeddings and the KV cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)


@dataclass
class _HeadSharding(ShardingStrategy):
    """Never splits a key head, even in a layout that merges the head count and the head size."""

    key_heads: int = 1

    def fits(self, named: dict[str, Any], outputs: tuple[Any, ...], shards: int) -> bool:
        whole_heads = self.key_heads == 1 or self.key_heads % shards == 0
        return whole_heads and super().fits(named, outputs, shards)


def _full_masks(a: Any) -> str:
    return " ".join(n for n in ("pse", "atten_mask") if getattr(getattr(a, n), "ndim", 0) == 4)


@sharding_rule(
    "npu_fusion_attention",
    "npu_fusion_attention_v3",
    "npu_fusion_attention_grad",
    "npu_fusion_attention_grad_v3",
)
def _fusion_attention(a: Any) -> Iterator[ShardingStrategy]:
    layout, backward = a.input_layout.upper(), hasattr(a, "dy")
    # With dropout nothing is sharded: the mask is drawn for the whole tensor, and the backward pass
    # needs the same mask.
    if a.keep_prob < 1 or a.head_num < 1 or not len(layout) == a.query.ndim == a.key.ndim:
        return
    statistics = f"softmax_max softmax_sum {_full_masks(a)}"

    if "B" in layout and not a.prefix:
        dim = layout.index("B")
        dims = shard_along("query key value dy attention_in", dim).arguments
        dims |= shard_along(statistics, 0).arguments
        yield ShardingStrategy(dims, (dim, dim, dim, None, SUM) if backward else (dim, 0, 0))

    # In the other TND cases, the softmax statistics or the flat pse have no head dimension.
    if layout != "TND" or (a.softmax_layout == "TND" and (a.pse is None or a.pse.ndim == 4)):
        dim = layout.find("N") if "N" in layout else 2
        key_heads = a.key.shape[dim] * a.head_num // max(a.query.shape[dim], 1)
        keys = "key value" if key_heads > 1 else ""
        dims = shard_along(f"query dy attention_in {keys}", dim).arguments
        dims |= shard_along(statistics, 1).arguments | {"sink": 0}
        key_grad_dim = dim if key_heads > 1 else SUM
        outputs = (dim, key_grad_dim, key_grad_dim, None, 0) if backward else (dim, 1, 1)
        yield _HeadSharding(dims, outputs, ("head_num",), key_heads)


@sharding_rule("npu_attention_update")
def _attention_update(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("lse local_out", 0, 0, 0)


@sharding_rule("npu_fused_floyd_attention", "npu_fused_floyd_attention_backward")
def _floyd_attention(a: Any) -> Iterator[ShardingStrategy]:
    operands = "query_ik key_ij value_ij key_jk value_jk atten_mask"
    saved = "grad_output attention_out softmax_max softmax_sum"
    return (shard_along(f"{operands} {saved}", dim, *[dim] * 5) for dim in (0, 1))


@sharding_rule("npu_block_sparse_attention", "npu_block_sparse_attention_backward")
def _block_sparse_attention(a: Any) -> Iterator[ShardingStrategy]:
    names = "query key value block_sparse_mask d_out attention_out softmax_lse"
    if a.q_input_layout == "BNSD" and not a.actual_seq_lengths:
        yield shard_along(names, 0, 0, 0, 0)
    dims = shard_along(names, 1).arguments
    if a.num_key_value_heads > 1:
        yield ShardingStrategy(dims, (1, 1, 1), ("num_key_value_heads",))
    else:
        yield ShardingStrategy(dims, (1, SUM, SUM) if hasattr(a, "d_out") else (1, 1))


_QUERY_ARGUMENTS = ("query", "query_rope")
_KEY_ARGUMENTS = ("key", "value", "key_rope")


def _head_dim(layout: str) -> int:
    return layout.replace("H", "N").find("N")


@sharding_rule(
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_prompt_flash_attention",
    "npu_incre_flash_attention",
)
def _inference_attention(a: Any) -> Iterator[ShardingStrategy]:
    given = {name: value for name, value in vars(a).items() if value is not None}
    tensors = {name for name, value in given.items() if isinstance(value, torch.Tensor)}
    known = {
        *_QUERY_ARGUMENTS,
        *_KEY_ARGUMENTS,
        "atten_mask",
        "pse_shift",
        "block_table",
        "learnable_sink",
    }
    layout, result = a.input_layout.split("_")[0], a.input_layout.split("_")[-1]
    if not tensors <= known or not {layout, result} <= {
        "BSH",
        "BSND",
        "BNSD",
        "NBSD",
        "TND",
        "NTD",
    }:
        return
    paged = "block_table" in tensors

    keys = (2 if a.key.ndim == 3 else 1) if paged else _head_dim(layout)
    dims = dict.fromkeys(_QUERY_ARGUMENTS, _head_dim(layout)) | {
        "pse_shift": 1,
        "learnable_sink": 0,
    }
    counts: tuple[str, ...] = ("num_heads", "num_query_heads")
    if a.num_key_value_heads != 1:  # A single KV head is replicated.
        dims |= dict.fromkeys(_KEY_ARGUMENTS, keys)
        counts += ("num_key_value_heads",)
    yield ShardingStrategy(dims, (_head_dim(result), 1), counts)

    # The sequence lengths are lists on the host, which cannot be sharded.
    same_lengths = all(len(value) <= 1 for name, value in given.items() if "actual_seq" in name)
    spare_rows = paged and a.block_table.shape[0] != a.query.shape[0]
    if layout[0] == "B" and same_lengths and not spare_rows and given.get("sparse_mode") != 9:
        names = [*_QUERY_ARGUMENTS, "pse_shift", *(["block_table"] if paged else _KEY_ARGUMENTS)]
        mask = given.get("atten_mask")
        if mask is not None and mask.ndim == 2 and a.query.shape[layout.find("S")] == 1:
            return  # The mask's first dimension could be either the batch or the queries.
        if mask is not None and mask.ndim > 2:
            names.append("atten_mask")
        yield shard_along(" ".join(names), 0, result.find("B"), 0)


@sharding_rule(
    "_npu_flash_attention",
    "_npu_flash_attention_unpad",
    "_npu_paged_attention",
    "_npu_paged_attention_mla",
)
def _atb_attention(a: Any) -> Iterator[ShardingStrategy]:
    dims = {"query": 1, "out": 1}
    if a.num_kv_heads == 1:
        yield ShardingStrategy(dims, divided=("num_heads",))
    else:
        dims |= {"key": 1, "value": 1, "key_cache": 2, "value_cache": 2}
        yield ShardingStrategy(dims, divided=("num_heads", "num_kv_heads"))


_SPARSE_QUERY_ARGUMENTS = (
    "query query_rope query_index weights query_dequant_scale sparse_indices out d_out dy "
    "softmax_max softmax_sum softmax_max_index softmax_sum_index block_table "
    "actual_seq_lengths_query actual_seq_lengths_key actual_seq_lengths_kv "
    "actual_seq_qlen actual_seq_kvlen"
)
_SPARSE_KEY_ARGUMENTS = "key key_rope key_index key_dequant_scale value"


def _shard_batch(a: Any, *outputs: int) -> ShardingStrategy:
    """Shard the batch. A paged KV cache is replicated, since any rank may need any block."""
    paged = getattr(a, "block_table", None) is not None
    return shard_along(
        _SPARSE_QUERY_ARGUMENTS if paged else f"{_SPARSE_QUERY_ARGUMENTS} {_SPARSE_KEY_ARGUMENTS}",
        0,
        *outputs,
    )


@sharding_rule(
    "npu_dense_lightning_indexer_softmax_lse",
    "npu_dense_lightning_indexer_grad_kl_loss",
    "npu_sparse_lightning_indexer_grad_kl_loss",
)
def _indexer_training(a: Any) -> Iterator[ShardingStrategy]:
    if a.query_index.ndim == 4 and a.actual_seq_qlen is None and a.actual_seq_klen is None:
        yield _shard_batch(a, 0, 0, 0, SUM)


@sharding_rule("npu_lightning_indexer", "npu_lightning_indexer_grad", "npu_quant_lightning_indexer")
def _indexer(a: Any) -> Iterator[ShardingStrategy]:
    if a.query.ndim == 4:
        yield _shard_batch(a, 0, 0, 0)


@sharding_rule("npu_sparse_flash_attention", "npu_kv_quant_sparse_flash_attention")
def _sparse_attention(a: Any) -> Iterator[ShardingStrategy]:
    if a.query.ndim == 4:
        yield _shard_batch(a, 0, 0, 0)
    yield ShardingStrategy({"query": -2, "query_rope": -2, "sinks": 0}, (-2, -1, -1))


@sharding_rule("npu_sparse_flash_attention_grad")
def _sparse_attention_grad(a: Any) -> Iterator[ShardingStrategy]:
    if a.query.ndim == 4:
        yield _shard_batch(a, 0, 0, 0, 0, 0)
    by_head = dict.fromkeys(("query", "query_rope", "out", "d_out"), -2)
    yield ShardingStrategy(
        by_head | {"softmax_max": -1, "softmax_sum": -1}, (-2, SUM, SUM, -2, SUM)
    )


shard_rows("npu_rotary_mul", "self r1 r2")
shard_rows("npu_interleave_rope", "x cos sin")
shard_rows("_npu_apply_rotary_pos_emb_writing", "query key cos sin", outputs=0)


@sharding_rule("npu_rotary_mul_backward")
def _rotary_mul_backward(a: Any) -> Iterator[ShardingStrategy]:
    for dim in range(a.self.ndim - 1):
        angles = dim if a.r1.shape[dim] > 1 else SUM
        yield shard_along("grad self r1 r2", dim, dim, angles, angles)


@sharding_rule("npu_mrope")
def _mrope(a: Any) -> Iterator[ShardingStrategy]:
    yield ShardingStrategy({"positions": -1, "query": 0, "key": 0}, (0, 0))


@sharding_rule("npu_scatter_pa_kv_cache", "_npu_reshape_and_cache")
def _write_kv_cache(a: Any) -> Iterator[ShardingStrategy]:
    if getattr(a, "cache_mode", None) != "PA_NZ" and a.key.shape[1:] == a.key_cache.shape[2:]:
        yield ShardingStrategy({"key": 1, "value": 1, "key_cache": 2, "value_cache": 2})


@sharding_rule("npu_gather_pa_kv_cache")
def _read_kv_cache(a: Any) -> Iterator[ShardingStrategy]:
    yield ShardingStrategy({"key": 1, "value": 1, "key_cache": 2, "value_cache": 2})
