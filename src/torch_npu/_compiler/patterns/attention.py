"""The formulas of masked softmax, and attention with dropout."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from torch_npu._compiler.builder import Builder, Match
from torch_npu._compiler.canonical import (
    are_alike,
    are_floats,
    commuted,
    is_last,
    is_number,
    is_on_npu,
    name_of,
    operands,
    same,
    uncast,
    value,
)

aten, ours = torch.ops.aten, torch.ops.npu_compiler


def _scaled(node: Node) -> tuple[Node, float]:
    """Split a tensor into a tensor and a constant factor."""
    factors = [pair for pair in commuted(node, "mul") if is_number(pair[1])]
    factors += [[x, 1 / n] for x, n in commuted(node, "div")[:1] if is_number(n) and n]
    for x, factor in factors:
        # CANN rounds the factor to the scores' dtype if that is float16.
        is_exact = value(node).dtype != torch.float16 or _fits_float16(factor)
        if are_alike(x, node) and is_exact:
            return x, float(factor)
    return node, 1.0


def _fits_float16(number: float) -> bool:
    return 2**-14 <= number <= 2**15 and number.as_integer_ratio()[0] < 2**11


def _build_masked_softmax(
    add: Builder, x: Node, mask: Node, keeps: bool, scale: float, fill: float
) -> Node:
    excluded = add(aten.logical_not.default, mask) if keeps else mask
    return add(ours.masked_softmax.default, x, excluded, scale, fill, value(add.old).dtype)


def masked_softmax(node: Node) -> Iterator[Match]:
    if not (call := operands(node, "softmax")) or not are_floats(node):
        return
    masked = uncast(call[0])
    forms: list[tuple[Any, ...]] = []
    if filled := operands(masked, "masked_fill"):
        forms = [(*filled, False)]
    elif chosen := operands(masked, "where"):
        mask, first, second = chosen
        forms = [(first, mask, second, True), (second, mask, first, False)]
    for scores, mask, fill, keeps in forms:
        if (
            is_number(fill)
            and are_alike(scores, masked)
            # Unlike `where`, `masked_fill` refuses a number that overflows.
            and not torch.finfo(value(scores).dtype).max < abs(fill) < math.inf
            and value(node).dtype in (value(scores).dtype, torch.float32)
            and is_on_npu(mask, torch.bool)
            and same(value(scores).shape, value(node).shape)
            and is_last(call[1], node)
            and 2 <= value(node).ndim <= 4
            and value(node).is_contiguous()
        ):
            x, scale = _scaled(scores)
            yield Match(_build_masked_softmax, (x, mask), (keeps, scale, float(fill)))
            yield Match(_build_masked_softmax, (scores, mask), (keeps, 1.0, float(fill)))


def _build_attention(add: Builder, *arguments: Any) -> Node:
    tensors = [add.cast(tensor, value(add.old).dtype) for tensor in arguments[:3]]
    result = add(ours.attention.default, *tensors, *arguments[3:])
    # Dynamo has assumed the plain formula's strides. The usual next steps do not rely on them.
    if all(
        name_of(user) == "transpose"
        and all(later.target in ("contiguous", "reshape", "flatten") for later in user.users)
        for user in add.old.users
    ):
        return result
    return add(aten.contiguous.default, result)


def with_dropout(node: Node) -> Iterator[Match]:
    """Without dropout, flash attention is traced anyway."""
    if call := operands(node, "scaled_dot_product_attention"):
        *tensors, mask, dropout, is_causal, scale, is_grouped = call
        if (
            dropout
            and are_floats(node, *tensors)
            and (mask is None or is_on_npu(mask, torch.bool))
            and value(node).is_contiguous()
        ):
            options = dropout, is_causal or False, scale, is_grouped or False
            yield Match(_build_attention, (*tensors, mask), options)
