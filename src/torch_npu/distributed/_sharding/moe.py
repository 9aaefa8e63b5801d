"""Sharding rules for the MoE operators."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)

shard_rows("npu_moe_gating_top_k", "x input_ids", outputs=3)


@sharding_rule("npu_moe_update_expert")
def _update_expert(a: Any) -> Iterator[ShardingStrategy]:
    if a.balance_mode == 0:  # The other mode depends on a token's position.
        yield shard_along("expert_ids expert_scales active_mask", 0, 0, 0)


def _shard_hidden(a: Any, names: str, *other_outputs: int) -> Iterator[ShardingStrategy]:
    """Shard the hidden dimension, the only one that can be sharded when tokens are permuted."""
    # An empty output is treated as replicated, so it must keep its full hidden size.
    tensors = [getattr(a, name, None) for name in names.split()]
    if all(tensor is None or 0 not in tensor.shape for tensor in tensors):
        yield shard_along(names, -1, -1, *other_outputs)


@sharding_rule(
    "npu_moe_token_permute",
    "npu_moe_token_permute_grad",
    "npu_moe_token_permute_grad_v2",
    "npu_moe_token_permute_with_routing_map",
    "npu_moe_token_permute_with_routing_map_grad",
)
def _permute(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_hidden(a, "tokens grad_permuted_tokens permuted_token_out_grad")


@sharding_rule("_npu_moe_token_unpermute_keeping")
def _unpermute(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_hidden(a, "permuted_tokens kept")


@sharding_rule("npu_moe_token_unpermute_grad", "npu_moe_token_unpermute_grad_v2")
def _unpermute_grad(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_hidden(a, "permuted_tokens grad_unpermuted_tokens", SUM)


@sharding_rule("npu_moe_finalize_routing")
def _finalize_routing(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_hidden(a, "expanded_permuted_rows skip1 skip2 bias")


@sharding_rule("npu_moe_init_routing")
def _init_routing(a: Any) -> Iterator[ShardingStrategy]:
    return _shard_hidden(a, "x")


@sharding_rule("npu_moe_init_routing_v2")
def _init_routing_v2(a: Any) -> Iterator[ShardingStrategy]:
    # In the other modes, there are scales that depend on the hidden dimension.
    if a.quant_mode == 0 or (a.quant_mode == -1 and (a.scale is None or a.scale.ndim == 1)):
        yield from _shard_hidden(a, "x")
