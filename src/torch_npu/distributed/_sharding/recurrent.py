"""Sharding rules for the gated delta rule and the causal convolutions."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    sharding_rule,
)

_PER_HEAD_ARGUMENTS = "query key value state initial_state beta g gk"


@sharding_rule(
    "npu_recurrent_gated_delta_rule",
    "npu_recurrent_gated_delta_rule_functional",
    "npu_chunk_gated_delta_rule",
)
def _delta_rule(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along(_PER_HEAD_ARGUMENTS, 1, 1, 1)


@sharding_rule("npu_masked_causal_conv1d", "npu_masked_causal_conv1d_backward")
def _masked_convolution(a: Any) -> Iterator[ShardingStrategy]:
    yield ShardingStrategy({"grad_output": 1, "input": 1, "mask": 0}, (1, SUM))
    yield shard_along("grad_output input weight", -1, -1, -1)


@sharding_rule("npu_fused_causal_conv1d", "npu_fused_causal_conv1d_v2")
def _cached_convolution(a: Any) -> Iterator[ShardingStrategy]:
    yield shard_along("x weight conv_states", -1, -1)
