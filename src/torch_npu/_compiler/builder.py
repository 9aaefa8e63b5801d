"""Adds the nodes that replace another node, with their fake values."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from torch_npu._compiler.canonical import is_before_autograd, value

aten = torch.ops.aten


class Match(NamedTuple):
    """A formula. `build` adds its replacement, given a Builder, the inputs and the details."""

    build: Callable[..., Node]
    inputs: tuple[Node | None, ...]
    details: tuple[Any, ...] = ()


class Builder:
    """Inserts calls before `old`. They inherit its source line, scopes and checkpointing."""

    def __init__(self, old: Node) -> None:
        self.old = old

    def __call__(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        old = self.old
        with old.graph.inserting_before(old):
            node = old.graph.call_function(target, args, kwargs)
        fakes = map_arg(args, value)
        with tree_leaves(value(old))[0].fake_mode, enable_python_dispatcher(), torch.no_grad():
            result = target(*fakes, **kwargs)
        node.meta = old.meta | {"example_value" if is_before_autograd(old) else "val": result}
        node.meta.pop("tensor_meta", None)
        return node

    def first(self, target: Any, *args: Any) -> Node:
        """Call an operator that has several outputs, and return the first."""
        return self(operator.getitem, self(target, *args), 0)

    def cast(self, node: Node, dtype: torch.dtype) -> Node:
        is_cast = value(node).dtype != dtype
        return self(aten._to_copy.default, node, dtype=dtype) if is_cast else node

    def in_memory_order(self, compute: Callable[..., Node], *tensors: Node) -> Node:
        """Give the strides of `old` to the result of `compute`, which is always contiguous."""
        order = memory_order(self.old)
        arranged = []
        for tensor in tensors:
            for _ in range(len(order) - value(tensor).ndim):
                tensor = self(aten.unsqueeze.default, tensor, 0)
            arranged.append(self._permute(tensor, order))
        return self._permute(compute(*arranged), [order.index(dim) for dim in sorted(order)])

    def _permute(self, node: Node, order: list[int]) -> Node:
        return node if order == sorted(order) else self(aten.permute.default, node, order)


def memory_order(node: Node) -> list[int]:
    """Return the tensor's dimensions from the outermost in memory to the innermost."""
    tensor = value(node)
    return list(range(tensor.ndim) if tensor.is_contiguous() else tensor.dim_order())
