"""The formulas of rotary position embedding."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node

from torch_npu._compiler.builder import Builder, Match, memory_order
from torch_npu._compiler.canonical import (
    are_alike,
    are_floats,
    commuted,
    half,
    is_last,
    operand,
    operands,
    same,
    value,
)

aten, ours = torch.ops.aten, torch.ops.npu_compiler


def _joined(node: Any) -> tuple[Any, Any, int] | None:
    """If the node joins two tensors along the last dimension, return them and their step."""
    stack = operand(node, "view")
    for call, whole, step in (
        (operands(node, "cat"), node, 1),
        (operands(stack, "stack"), stack, 2),
    ):
        if call and are_alike(node, whole) and is_last(call[1], whole) and len(call[0]) == 2:
            return call[0][0], call[0][1], step
    return None


def _fits(node: Node, x: Node, cos: Node, sin: Node) -> bool:
    """Return whether the fused operator takes these tensors, and gives the node's layout."""
    return (
        are_floats(node, x, cos, sin)
        and value(x).ndim in (3, 4)
        and same(value(node).shape, value(x).shape)
        and same(value(cos).shape, value(sin).shape)
        and is_last(memory_order(node)[-1], node)
    )


def _build(add: Builder, x: Node, cos: Node, sin: Node, step: int) -> Node:
    angles = [add.cast(tensor, value(add.old).dtype) for tensor in (cos, sin)]
    return add.in_memory_order(lambda *args: add(ours.rotary.default, *args, step == 2), x, *angles)


def of_rotated_copy(node: Node) -> Iterator[Match]:
    """x * cos + join(-x2, x1) * sin, where x1 and x2 are the halves of x."""
    for cos_term, sin_term in commuted(node, "add"):
        for rotated, sin in commuted(sin_term, "mul"):
            negated, first, step = _joined(rotated) or (None, None, 0)
            for x, cos in commuted(cos_term, "mul") if step else ():
                if not are_floats(x) or not same(value(rotated).shape, value(x).shape):
                    continue
                halves = [(x, value(x).ndim - 1, step, index) for index in (0, 1)]
                if (
                    [half(first), half(operand(negated, "neg"))] == halves
                    and _fits(node, x, cos, sin)
                    and same(value(cos).shape[-1], value(x).shape[-1])
                ):
                    yield Match(_build, (x, cos, sin), (step,))


def _terms(node: Any) -> Iterator[tuple[Any, Any, Any, Any, bool]]:
    """Yield a, cos, b, sin and whether the sign is a minus, if the node is a * cos + b * sin."""
    sums = [(*pair, False) for pair in commuted(node, "add")]
    sums += [(*pair, True) for pair in commuted(node, "sub")[:1]]
    for cos_term, sin_term, subtracts in sums:
        for a, cos in commuted(cos_term, "mul"):
            for b, sin in commuted(sin_term, "mul"):
                yield a, cos, b, sin, subtracts
                if positive := operand(sin, "neg"):
                    yield a, cos, b, positive, not subtracts


def _build_from_halves(add: Builder, x: Node, cos: Node, sin: Node, minus: bool) -> Node:
    sin = sin if minus else add(aten.neg.default, sin)
    cos, sin = (add(aten.cat.default, [angles, angles], -1) for angles in (cos, sin))
    return _build(add, x, cos, sin, 1)


def of_halves(node: Node) -> Iterator[Match]:
    """cat(x1 * cos - x2 * sin, x2 * cos + x1 * sin), or the rotation the other way."""
    low, high, step = _joined(node) or (None, None, 0)
    for first, cos, second, sin, minus in _terms(low) if step == 1 else ():
        found = half(first)
        if (
            found
            and found[1:] == (value(first).ndim - 1, step, 0)
            and half(second) == (*found[:3], 1)
            and (second, cos, first, sin, not minus) in _terms(high)
            and _fits(node, found[0], cos, sin)
            and same(value(cos).shape[-1], value(first).shape[-1])
        ):
            yield Match(_build_from_halves, (found[0], cos, sin), (minus,))
