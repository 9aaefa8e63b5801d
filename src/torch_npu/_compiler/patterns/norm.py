"""The formulas of RMS norm."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from torch_npu._compiler.builder import Builder, Match, memory_order
from torch_npu._compiler.canonical import (
    are_floats,
    commuted,
    is_before_autograd,
    is_last,
    is_number,
    operand,
    operands,
    same,
    uncast,
    value,
)

aten, ours = torch.ops.aten, torch.ops.npu_compiler


def _is_squared(node: Any, x: Node) -> bool:
    base, exponent = operands(node, "pow") or (operand(node, "square"), 2)
    factors = operands(node, "mul") or [base]
    return exponent == 2 and all(uncast(factor) is x for factor in factors)


def _normalized(node: Any) -> Iterator[tuple[Node, Any]]:
    """Yield x and epsilon, if the node divides x by its root mean square."""
    scaled = [(x, operand(root, "rsqrt")) for x, root in commuted(node, "mul")]
    scaled += [(x, operand(root, "sqrt")) for x, root in commuted(node, "div")[:1]]
    for wide, total in scaled:
        for mean, epsilon in commuted(total, "add"):
            square, dim, keepdim = operands(mean, "mean") or [None] * 3
            x = uncast(wide)
            if keepdim is True and are_floats(x) and is_last(dim, x) and _is_squared(square, x):
                yield x, epsilon


def _norm_candidates(node: Node) -> Iterator[tuple[Any, Any, Any]]:
    """Yield x, gamma and epsilon. Formulas return to x's dtype before gamma, or after it."""
    if call := operands(node, "rms_norm"):
        x, shape, gamma, epsilon = call
        if isinstance(shape, list | tuple) and len(shape) == 1:
            yield uncast(x), gamma, torch.finfo(torch.float32).eps if epsilon is None else epsilon
    dtype = value(node).dtype
    product = uncast(node, dtype)
    for gamma, normal in [*commuted(product, "mul"), (None, product)]:
        for narrow in (torch.float16, torch.bfloat16):
            for x, epsilon in _normalized(uncast(normal, narrow)):
                # No other rounding may be lost.
                own = value(x).dtype
                if (product is node or dtype == own) and uncast(normal, own) is uncast(
                    normal, narrow
                ):
                    yield x, gamma, epsilon


def _build_rms_norm(add: Builder, x: Node, gamma: Node | None, epsilon: Any) -> Node:
    dtype = value(add.old).dtype
    if value(x).dtype != dtype:
        x = add.cast(x, torch.float32)
    elif is_before_autograd(add.old) and not (dtype == torch.float32 and value(x).requires_grad):
        # The formula does not save x itself, so the program is free to modify x afterwards.
        # This copy is removed later, unless that could happen.
        x = add(aten.clone.default, x)
    if gamma is not None and value(gamma).dtype != value(x).dtype:
        gamma = add.cast(gamma, torch.float32)
    epsilon = float(value(epsilon))
    normal = add.in_memory_order(lambda x: add.first(ours.rms_norm.default, x, gamma, epsilon), x)
    return add.cast(normal, dtype)


def rms_norm(node: Node) -> Iterator[Match]:
    for x, gamma, epsilon in _norm_candidates(node) if are_floats(node) else ():
        # With dynamic=True, Dynamo makes symbols of a module's floats.
        is_symbol = isinstance(value(epsilon), torch.SymFloat) and is_before_autograd(node)
        if (
            are_floats(x)
            and (
                is_number(epsilon) or (is_symbol and not has_free_unbacked_symbols(value(epsilon)))
            )
            and (gamma is None or are_floats(gamma))
            and (gamma is None or same(value(gamma).shape, value(x).shape[-1:]))
            and is_last(memory_order(node)[-1], node)
        ):
            yield Match(_build_rms_norm, (x, gamma), (epsilon,))
