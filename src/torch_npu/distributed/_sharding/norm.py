"""Sharding rules for the normalizations and the hyper-connections (mHC)."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)

shard_rows("npu_rms_norm_quant", "x")


@sharding_rule("npu_add_rms_norm_dynamic_quant")
def _add_rms_norm_dynamic_quant(a: Any) -> Iterator[ShardingStrategy]:
    wanted = a.output_mask or (True, a.smooth_scale2 is not None)
    for dim in range(a.x1.ndim - 1):
        quantized = [dim if is_wanted else None for is_wanted in wanted]
        yield shard_along("x1 x2", dim, *quantized, dim, *quantized)


@sharding_rule("npu_rms_norm", "npu_gemma_rms_norm")
def _rms_norm(a: Any) -> Iterator[ShardingStrategy]:
    return (shard_along("self", dim, dim, dim) for dim in range(a.self.ndim - a.gamma.ndim))


@sharding_rule("npu_rms_norm_backward")
def _rms_norm_backward(a: Any) -> Iterator[ShardingStrategy]:
    return (shard_along("dy self rstd", dim, dim, SUM) for dim in range(a.self.ndim - a.gamma.ndim))


@sharding_rule("npu_add_rms_norm", "npu_add_rms_norm_quant")
def _add_rms_norm(a: Any) -> Iterator[ShardingStrategy]:
    return (shard_along("x1 x2", dim, dim, dim, dim) for dim in range(a.x1.ndim - a.gamma.ndim))


@sharding_rule("npu_group_norm_silu", "npu_group_norm_swish")
def _group_norm(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("input", 0, 0, 0, 0)


@sharding_rule("npu_group_norm_swish_grad")
def _group_norm_grad(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("grad input mean rstd", 0, 0, SUM, SUM)


shard_rows("npu_mhc_post", "x h_res h_out h_post", inner=2)
shard_rows("npu_mhc_post_backward", "x h_res h_out h_post grad_y", outputs=4, inner=2)


@sharding_rule("npu_mhc_pre")
def _mhc_pre(a: Any) -> Iterator[ShardingStrategy]:
    for dim in range(a.x.ndim - 2):
        yield shard_along("x", dim, dim, dim, dim if a.alpha.shape[0] == 3 else None, dim, dim, dim)


@sharding_rule("npu_mhc_pre_backward")
def _mhc_pre_backward(a: Any) -> Iterator[ShardingStrategy]:
    by_token = "x grad_h_in grad_h_post grad_h_res inv_rms h_mix h_pre h_post grad_x_post"
    return (shard_along(by_token, dim, dim, SUM, SUM, SUM, SUM) for dim in range(a.x.ndim - 2))


@sharding_rule("npu_mhc_sinkhorn")
def _sinkhorn(a: Any) -> Iterator[ShardingStrategy]:
    # With out_flag, the layout of the saved iterations depends on the number of tokens.
    return (shard_along("x", dim, dim) for dim in range(a.x.ndim - 2) if not a.out_flag)
