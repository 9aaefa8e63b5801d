"""The formulas of SwiGLU and GELU, and a bias before or after another operator."""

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
    half,
    is_before_autograd,
    is_number,
    operand,
    operands,
    same,
    uncast,
    value,
)

aten, ours = torch.ops.aten, torch.ops.npu_compiler


def _gate_of(node: Any) -> Any:
    """Return x, if the node is silu(x)."""
    spelled_out = (x for x, other in commuted(node, "mul") if operand(other, "sigmoid") is x)
    return operand(node, "silu") or next(spelled_out, None)


def _build_swiglu(add: Builder, x: Node, dim: int) -> Node:
    return add(ours.swiglu.default, x, dim)


def _build_joined_swiglu(add: Builder, gate: Node, linear: Node) -> Node:
    # Along the first dimension, the halves of the gradient are contiguous too.
    return _build_swiglu(add, add(aten.cat.default, [gate, linear]), 0)


def swiglu(node: Node) -> Iterator[Match]:
    for activated, linear in commuted(node, "mul"):
        gate = _gate_of(activated)
        if not are_alike(node, gate, linear) or not value(node).is_contiguous():
            continue
        if (first := half(gate)) and first[2:] == (1, 0) and half(linear) == (*first[:3], 1):
            yield Match(_build_swiglu, first[:1], first[1:2])
        # Only the backward pass makes up for joining two tensors.
        if (
            is_before_autograd(node)
            and all(value(x).requires_grad and value(x).is_contiguous() for x in (gate, linear))
            and same(value(gate).shape, value(linear).shape)
        ):
            yield Match(_build_joined_swiglu, (gate, linear))


def _apart_from(node: Any, name: str, constant: float) -> Any:
    """Return x, if the node adds the constant to x or multiplies x by it."""
    pairs = [(x, n) for x, n in commuted(node, name) if is_number(n)]
    return next((x for x, n in pairs if math.isclose(n, constant, rel_tol=1e-8)), None)


def _build_gelu(add: Builder, x: Node) -> Node:
    return add(aten.gelu.default, add.cast(x, value(add.old).dtype), approximate="tanh")


def gelu(node: Node) -> Iterator[Match]:
    """0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))), as GPT-2 spells it."""
    for halved, shifted in commuted(node, "mul"):
        scaled = operand(_apart_from(shifted, "add", 1), "tanh")
        for x, term in commuted(_apart_from(scaled, "mul", math.sqrt(2 / math.pi)), "add"):
            base, exponent = operands(_apart_from(term, "mul", 0.044715), "pow") or (None, None)
            if (
                are_floats(node, x)
                and _apart_from(halved, "mul", 0.5) is x
                and x in (base, uncast(base))
                and exponent == 3
                and value(x).is_contiguous()
            ):
                yield Match(_build_gelu, (x,))


def matmul_with_bias(node: Node) -> Iterator[Match]:
    for matmul, bias in commuted(node, "add"):
        if (
            (matrices := operands(matmul, "mm"))
            and are_alike(matmul, bias)
            and same(value(bias).shape, value(matmul).shape[1:])
        ):
            yield Match(lambda add, *args: add(aten.addmm.default, *args), (bias, *matrices))


def bias_with_relu(node: Node) -> Iterator[Match]:
    terms = operands(operand(node, "relu"), "add")
    if terms and are_alike(*terms) and value(node).is_contiguous():
        yield Match(lambda add, *args: add(aten._add_relu.Tensor, *args), tuple(terms))
