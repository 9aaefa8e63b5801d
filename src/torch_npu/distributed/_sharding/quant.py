"""Sharding rules for the quantization operators."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)

shard_rows("_npu_narrow_cast", "self")


@sharding_rule("npu_dynamic_quant", "npu_dynamic_quant_asymmetric")
def _dynamic_quant(a: Any) -> Iterator[ShardingStrategy]:
    if a.group_index is None and a.quant_mode != "pertensor":
        for dim in range(a.input.ndim - (1 if a.quant_mode == "pertoken" else 2)):
            yield shard_along("input", dim, dim, dim, dim)


@sharding_rule("npu_quantize")
def _quantize(a: Any) -> Iterator[ShardingStrategy]:
    axis = (a.axis if a.div_mode else min(a.axis, -1)) % max(a.self.ndim, 1)
    # Without div_mode, the output may be packed along the last dimension.
    for dim in range(a.self.ndim - (0 if a.div_mode else 1)):
        parameters = ("scales", "zero_points") if dim == axis else ()
        yield ShardingStrategy(
            {"self": dim} | dict.fromkeys(parameters, dim if a.scales.ndim > 1 else 0), (dim,)
        )


@sharding_rule("npu_anti_quant")
def _anti_quant(a: Any) -> Iterator[ShardingStrategy]:
    by_row = a.x.ndim > 1 and a.scale.numel() == a.x.shape[-2]
    return (shard_along("x", dim, dim) for dim in range(a.x.ndim - (2 if by_row else 1)))


@sharding_rule("npu_group_quant")
def _group_quant(a: Any) -> Iterator[ShardingStrategy]:
    if a.dst_dtype is None:
        yield shard_along("x scale", 1, 1)


# These are the codes of float8_e5m2 and float8_e4m3fn, in PyTorch and in torch_npu.
_FLOAT8_CODES = (23, 24, 291, 292)

shard_rows("npu_dynamic_dual_level_mx_quant", "input", outputs=3)
shard_rows("npu_rotate_quant", "x", outputs=2)
shard_rows("npu_grouped_dynamic_block_quant", "x", outputs=2, inner=2)


@sharding_rule("npu_dynamic_mx_quant")
def _mx_quant(a: Any) -> Iterator[ShardingStrategy]:
    # The output may be packed along the last dimension.
    dims = [dim for dim in range(a.input.ndim - 1) if dim != a.axis % a.input.ndim]
    return (shard_along("input", dim, dim, dim) for dim in dims)


@sharding_rule("npu_grouped_dynamic_mx_quant")
def _grouped_mx_quant(a: Any) -> Iterator[ShardingStrategy]:
    if a.dst_type in _FLOAT8_CODES:
        yield shard_along("x", 1, 1, 1)


@sharding_rule("npu_dynamic_block_quant")
def _block_quant(a: Any) -> Iterator[ShardingStrategy]:
    inner = 1 if a.row_block_size == 1 else 2
    return (shard_along("x", dim, dim, dim) for dim in range(a.x.ndim - inner))
