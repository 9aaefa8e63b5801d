"""Sharding rules for grouped and quantized matmuls, and for the fused layers built on them."""

from collections.abc import Iterator
from typing import Any

import torch

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)


@sharding_rule("npu_grouped_matmul", "npu_grouped_matmul.List")
def _grouped_matmul(a: Any) -> Iterator[ShardingStrategy]:
    # Rows cannot be sharded, since group_list counts them.
    x, weight = a.x[0], a.weight[0]
    if x.numel() == 0:
        return
    if weight.dtype == x.dtype and x.dtype in (torch.float32, torch.float16, torch.bfloat16):
        yield shard_along("weight bias", -1, -1)
        if a.group_type == 2:
            yield shard_along("x", 0, -2)
        elif not a.bias:
            yield ShardingStrategy({"x": -1, "weight": -2}, (SUM,))
    elif weight.dtype == torch.int8 and getattr(a, "weight_dtype", None) is None:
        by_column = all(scale.ndim == weight.ndim - 1 for scale in a.scale or ())
        if by_column:
            yield shard_along("weight bias scale antiquant_scale antiquant_offset", -1, -1)


@sharding_rule("npu_grouped_matmul_finalize_routing")
def _finalize_routing(a: Any) -> Iterator[ShardingStrategy]:
    # CANN needs a multiple of 256 columns in each shard.
    if a.w_dtype is None and a.w.dtype == torch.int8 and a.w.shape[-1] % 512 == 0:
        yield shard_along("w scale bias shared_input", -1, -1)


shard_rows("npu_convert_weight_to_int4pack", "weight")


def _is_8_bit(a: Any, name: str) -> bool:
    """4-bit tensors are excluded: only the strides show the packing, and sharding alters them."""
    tensor = getattr(a, name)
    is_8_bit = tensor.dtype in (torch.int8, torch.float8_e4m3fn, torch.float8_e5m2)
    return is_8_bit and getattr(a, f"{name}_dtype", None) is None


@sharding_rule("npu_trans_quant_param")
def _trans_quant_param(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("scale offset", -1, -1)


@sharding_rule("npu_quant_matmul", "npu_quant_matmul_gelu")
def _quant_matmul(a: Any) -> Iterator[ShardingStrategy]:
    row_scale, column_scale = (
        ("pertoken_scale", "scale") if hasattr(a, "scale") else ("x1_scale", "x2_scale")
    )
    if getattr(a, column_scale).ndim > 1:
        if (
            getattr(a, column_scale).itemsize == 1 and _is_8_bit(a, "x1") and _is_8_bit(a, "x2")
        ):  # These are MX (microscaling) block scales.
            yield ShardingStrategy({"x1": -2, "pertoken_scale": -3}, (-2,))
            yield ShardingStrategy({"x2": -1, "scale": -2, "bias": -1}, (-1,))
        return
    yield ShardingStrategy({"x1": -2, row_scale: 0}, (-2,))
    if not _is_8_bit(a, "x2"):
        return
    yield shard_along(f"x2 {column_scale} offset bias", -1, -1)
    for dim in range(-max(a.x1.ndim, a.x2.ndim), -2):
        yield shard_along("x1 x2 bias", dim, dim)
    if getattr(a, "pertoken_scale", None) is not None and a.bias is None:
        yield ShardingStrategy({"x1": -1, "x2": -2}, (SUM,))


@sharding_rule("npu_quant_matmul_reduce_sum")
def _reduce_sum(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("x1 x2 x1_scale", 0, SUM)
    yield shard_along("x1 x1_scale", 1, 0)
    yield shard_along("x2 x2_scale", -1, 1)


# x1 must stay transposed, so only the columns can be sharded.
@sharding_rule("npu_add_quant_matmul", "_npu_add_quant_matmul_writing")
def _add_quant_matmul(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("self x2 x2_scale", 1, 1)


@sharding_rule("npu_weight_quant_batchmatmul")
def _weight_quant_matmul(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("x", -2, -2)
    if _is_8_bit(a, "weight") and a.antiquant_scale.is_floating_point():
        yield shard_along(
            "weight antiquant_scale antiquant_offset quant_scale quant_offset bias", -1, -1
        )


@sharding_rule("npu_transpose_batchmatmul")
def _transpose_matmul(a: Any) -> Iterator[ShardingStrategy]:
    batch, rows, _ = a.perm_x1 or (0, 1, 2)
    is_split = (a.batch_split_factor or 1) > 1
    yield shard_along("input", rows, int(is_split))
    if not is_split and a.scale is None:
        yield ShardingStrategy({"input": batch, "weight": 0}, (1,))


@sharding_rule("npu_transpose_quant_batchmatmul")
def _transpose_quant_matmul(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("x1 x1_scale", 0, 0)
    mx = {"x1_scale": 1, "x2_scale": 0} if a.x2_scale is not None and a.x2_scale.ndim > 1 else {}
    yield ShardingStrategy({"x1": 1, "x2": 0} | mx, (1,))


@sharding_rule("npu_ffn")
def _ffn(a: Any) -> Iterator[ShardingStrategy]:
    if not a.expert_tokens and not a.expert_tokens_index:
        yield from (shard_along("x", dim, dim) for dim in range(a.x.ndim - 1))
    if a.weight1.is_floating_point() and a.bias2 is None and not a.activation.endswith("glu"):
        yield ShardingStrategy({"weight1": -1, "bias1": -1, "weight2": -2}, (SUM,))


@sharding_rule("npu_mla_prolog_v3")
def _mla_prolog(a: Any) -> Iterator[ShardingStrategy]:
    # Shard the heads. The KV caches are common to all heads, so they are replicated.
    if a.weight_uk.shape[0] > 1 and a.token_x.numel() > 0:
        scale_dim = 0 if a.weight_quant_mode == 3 else 1
        heads = {"weight_uq_qr": 1, "weight_uk": 0, "dequant_scale_w_uq_qr": scale_dim}
        yield ShardingStrategy(heads, (-2, -2, 1))
