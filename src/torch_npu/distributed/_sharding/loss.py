"""Sharding rules for the fused cross-entropy losses."""

from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import (
    SUM,
    ShardingStrategy,
    shard_along,
    shard_rows,
    sharding_rule,
)

shard_rows(
    "npu_fused_cross_entropy_loss_with_max_sum",
    "logits_max sum_exp_logits predicted_logits vocab_parallel_logits",
    outputs=2,
    inner=0,
)


@sharding_rule("npu_cross_entropy_loss")
def _cross_entropy(a: Any) -> Iterator[ShardingStrategy]:
    if a.reduction != "mean":  # The mean divides by the total weight of all rows.
        yield shard_along("input target", 0, SUM if a.reduction == "sum" else 0, 0)


@sharding_rule("npu_cross_entropy_loss_backward")
def _cross_entropy_backward(a: Any) -> Iterator[ShardingStrategy]:
    if a.reduction != "mean":
        yield shard_along("grad_loss log_prob target", 0, 0)


@sharding_rule("npu_fused_linear_cross_entropy_loss_with_max_sum_backward")
def _linear_loss_backward(a: Any) -> Iterator[ShardingStrategy]:
    # The mask has one bit for each row, and a shard must hold whole bytes of it.
    if a.grad.shape[0] == 8 * a.target_mask.shape[0] > 8:
        names = "grad input target_mask masked_target logits_max sum_exp_logits softmax"
        yield shard_along(names, 0, 0, SUM)
