"""The formulas of cross entropy."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from torch_npu._compiler.builder import Builder, Match
from torch_npu._compiler.canonical import (
    are_floats,
    is_on_npu,
    operands,
    value,
)

ours = torch.ops.npu_compiler


def _build_cross_entropy(add: Builder, logits: Node, target: Node, *options: Any) -> Node:
    logits = add.cast(logits, value(add.old).dtype)
    return add.first(ours.cross_entropy.default, logits, target, *options)


def cross_entropy(node: Node) -> Iterator[Match]:
    call = operands(node, "cross_entropy")
    if likelihood := operands(node, "nll_loss"):
        logits, dim = operands(likelihood[0], "log_softmax") or (None, None)
        call = [logits, *likelihood[1:], None] if dim in (1, -1) else []
    if not call:
        return
    logits, target, weight, size_average, ignored, reduce, reduction, smoothing = call
    ignored = -100 if ignored is None else ignored
    if (
        are_floats(logits)
        and value(logits).ndim == 2
        and is_on_npu(node, value(logits).dtype, torch.float32)
        and is_on_npu(target, torch.int64)
        and (weight, size_average, reduce) == (None, None, None)
        and not smoothing  # Only the 950 has it in the backward pass.
        and isinstance(ignored, int)
        and abs(ignored) < 2**24
        and isinstance(reduction, str | None)
    ):
        yield Match(_build_cross_entropy, (logits, target), (reduction or "mean", ignored))
