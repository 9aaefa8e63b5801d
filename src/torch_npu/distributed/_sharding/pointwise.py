"""Sharding rules for the gated activations and the masked softmax."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)

shard_rows("npu_gelu_mul", "input")
shard_rows("npu_scaled_masked_softmax", "x mask")
shard_rows("npu_scaled_masked_softmax_backward", "y_grad y mask")


@sharding_rule("npu_swiglu", "npu_swiglu_backward")
def _swiglu(a: Any) -> Iterator[ShardingStrategy]:
    others = (dim for dim in range(a.self.ndim) if dim != a.dim % a.self.ndim)
    return (shard_along("self grad_output", dim, dim) for dim in others)


@sharding_rule("npu_clipped_swiglu")
def _clipped_swiglu(a: Any) -> Iterator[ShardingStrategy]:
    if a.group_index is None:
        yield from (shard_along("x", dim, dim) for dim in range(a.dim % a.x.ndim))


@sharding_rule("npu_swiglu_quant", "npu_dequant_swiglu_quant")
def _swiglu_quant(a: Any) -> Iterator[ShardingStrategy]:
    if a.group_index is None and getattr(a, "activate_dim", None) in (None, -1) and a.x.ndim == 2:
        yield shard_along("x activation_scale", 0, 0, 0)
