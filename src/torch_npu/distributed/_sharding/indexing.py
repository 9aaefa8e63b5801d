"""Sharding rules for the scatter updates."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    ShardingStrategy,
    shard_along,
    sharding_rule,
)


def _shard_scatter(a: Any, dims: int) -> Iterator[ShardingStrategy]:
    if a.indices.ndim == 1 and a.updates.shape[0] == a.self.shape[0]:
        yield shard_along("self indices updates", 0, 0)
    for dim in range(1, dims):
        if dim != a.axis % a.self.ndim:
            yield shard_along("self updates", dim, dim)


@sharding_rule("scatter_update", "_scatter_update_writing")
def _scatter_update(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_scatter(a, a.self.ndim)


@sharding_rule("npu_quant_scatter", "_npu_quant_scatter_writing")
def _quant_scatter(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_scatter(a, a.self.ndim - 1)


@sharding_rule("npu_scatter_nd_update", "_npu_scatter_nd_update_writing")
def _scatter_nd_update(a: Any) -> Iterator[ShardingStrategy]:
    for dim in range(a.indices.shape[-1] - a.self.ndim, 0):
        yield shard_along("self updates", dim, dim)
