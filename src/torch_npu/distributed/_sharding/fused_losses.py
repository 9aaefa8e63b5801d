from collections.abc import Iterator
from typing import Any

from torch_npu.distributed._sharding.rules import SUM, Way, along, by_rows, rule

by_rows(
    "npu_fused_cross_entropy_loss_with_max_sum",
    "logits_max sum_exp_logits predicted_logits vocab_parallel_logits",
    results=2,
    inner=0,
)


@rule("npu_cross_entropy_loss")
def _cross_entropy(a: Any) -> Iterator[Way]:
    if a.reduction != "mean":  # which divides by the weights of all rows
        yield along("input target", 0, SUM if a.reduction == "sum" else 0, 0)


@rule("npu_cross_entropy_loss_backward")
def _cross_entropy_backward(a: Any) -> Iterator[Way]:
    if a.reduction != "mean":
        yield along("grad_loss log_prob target", 0, 0)


@rule("npu_fused_linear_cross_entropy_loss_with_max_sum_backward")
def _linear_loss_backward(a: Any) -> Iterator[Way]:
    # Each rank needs whole bytes of the mask.
    if a.grad.shape[0] == 8 * a.target_mask.shape[0] > 8:
        names = "grad input target_mask masked_target logits_max sum_exp_logits softmax"
        yield along(names, 0, 0, SUM)
