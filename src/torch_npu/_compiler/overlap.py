"""Inputs that share memory with one that the function writes.

AOTAutograd builds into a graph how they overlap, but neither Dynamo's guards nor the key of torch's
cache say so. A graph would be reused for inputs that overlap in another way, and lose writes.
"""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from torch_npu._core import settings

# For each storage in which inputs overlap, their positions and their storage offsets.
Overlaps = list[list[tuple[int, int]]]

# Python's operators that change their left operand, as `operator` and Tensor name them.
_ASSIGNMENT = re.compile(
    r"_*(setitem|i(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift))_*"
)

storage_id: Callable[[torch.Tensor], int] = torch._C._storage_id  # type: ignore[attr-defined]


def _has_storage(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and torch._C._has_storage(value)


def find(inputs: Sequence[Any], tensors: Sequence[int], written: Collection[int]) -> Overlaps:
    """`tensors` has the positions of the inputs to look at, and `written` of those that change."""
    storages = [storage_id(inputs[i]) for i in tensors] if written else []
    if len(set(storages)) == len(storages):
        return []
    sharers: dict[int, list[int]] = {}
    for i, storage in zip(tensors, storages, strict=True):
        sharers.setdefault(storage, []).append(i)
    return [
        [(i, int(inputs[i].storage_offset())) for i in group]
        for group in sharers.values()
        if len(group) > 1
        and any(i in written for i in group)
        and compute_overlapping_tensors([inputs[i] for i in group], symbolic=False)
    ]


def _may_write(node: Node) -> Any:
    """The operands that a call in Dynamo's graph may change."""
    target: Any = node.target
    name = str(getattr(target, "__name__", target))
    if _ASSIGNMENT.fullmatch(name):
        return node.args[0]
    if isinstance(target, torch._ops.HigherOrderOperator):
        return ()  # its subgraphs tell
    if inspect.isfunction(target):
        if not str(target.__module__).startswith("torch."):  # as with allow_in_graph
            return node.args, node.kwargs
        given = dict(zip(inspect.signature(target).parameters, node.args, strict=False))
        if (given | node.kwargs).get("inplace") or name.endswith("_"):
            return node.all_input_nodes[:1]
    packet = getattr(target, "overloadpacket", target)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        packet = getattr(torch.ops.aten, name, None)
    written: list[Any] = [node.kwargs.get("out")]
    for overload in packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ():
        for i, argument in enumerate(getattr(packet, overload)._schema.arguments):
            if argument.is_write and "Tensor" in str(argument.type):
                by_position = () if argument.kwarg_only else node.args[i : i + 1]
                written += [by_position, node.kwargs.get(argument.name)]
    return written


def _written_inputs(module: GraphModule) -> frozenset[int]:
    """AOTAutograd finds these too, but not when its cache has the graph."""

    def fakes(nodes: Any) -> list[torch.Tensor]:
        leaves = [x for x in tree_leaves(nodes) if isinstance(x, Node)]
        values: list[Any] = [x.meta.get("example_value") for x in leaves]
        return [value for value in values if _has_storage(value)]

    parts = [part for part in module.modules() if isinstance(part, GraphModule)]
    nodes = [node for part in parts for node in part.graph.nodes]
    written = fakes([_may_write(node) for node in nodes if node.op.startswith("call_")])
    storages = set(map(storage_id, written))
    inputs = enumerate(module.graph.find_nodes(op="placeholder"))
    return frozenset(i for i, node in inputs for x in fakes(node) if storage_id(x) in storages)


class Guard:
    """For a graph that Dynamo has made, and the inputs that it was traced with."""

    def __init__(self, module: GraphModule, inputs: Sequence[Any]) -> None:
        self._module = module
        self._written = _written_inputs(module) if len(inputs) > 1 else frozenset()
        self._tensors = [i for i, x in enumerate(inputs) if _has_storage(x)]
        self.overlaps = find(inputs, self._tensors, self._written)

    def around(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that runs the traced operators where `compiled` would be wrong."""
        if not self._written:
            return compiled

        def run(*inputs: Any) -> Any:
            if find(inputs, self._tensors, self._written) == self.overlaps:
                return compiled(*inputs)
            settings.warn(
                "A compiled function writes to inputs that overlap in another way than when it "
                "was compiled. Such calls run in eager mode."
            )
            return self._module(*inputs)

        # Dynamo's own attributes would have it unwrap the function.
        attributes = getattr(compiled, "__dict__", {}).items()
        vars(run).update((k, v) for k, v in attributes if not k.startswith("_torchdynamo"))
        return run
