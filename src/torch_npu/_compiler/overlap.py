"""Guards compiled functions against inputs that overlap a mutated input in a new way.

AOTAutograd specializes a graph on how its inputs overlap, but neither Dynamo's guards nor torch's
cache key record that. The graph would be reused for inputs that overlap differently, and would lose
writes.
"""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from torch_npu._compiler import user_kernels
from torch_npu._core import settings

# For each storage in which inputs overlap, this lists their positions and storage offsets.
Overlaps = list[list[tuple[int, int]]]

# Matches Python's in-place operators, by their names in `operator` and on Tensor.
_ASSIGNMENT = re.compile(
    r"_*(setitem|i(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift))_*"
)

storage_id: Callable[[torch.Tensor], int] = torch._C._storage_id  # type: ignore[attr-defined]


def _has_storage(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and torch._C._has_storage(value)


def find(inputs: Sequence[Any], tensors: Sequence[int], written: Collection[int]) -> Overlaps:
    """Return the overlaps that involve a `written` input. Both collections hold positions."""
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
    """Return the operands that a call in Dynamo's graph may mutate."""
    target: Any = node.target
    name = str(getattr(target, "__name__", target))
    if _ASSIGNMENT.fullmatch(name):
        return node.args[0]
    if isinstance(target, torch._ops.HigherOrderOperator):
        return user_kernels.written_by(node)  # Subgraphs are examined separately.
    if inspect.isfunction(target):
        # An opaque function, as from allow_in_graph, may mutate anything.
        if not str(target.__module__).startswith("torch."):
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
    """Return the positions of the mutated inputs. AOTAutograd does not find them on a cache hit."""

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
    """Remembers how the inputs overlapped when Dynamo traced a graph."""

    def __init__(self, module: GraphModule, inputs: Sequence[Any]) -> None:
        self._module = module
        self._written = _written_inputs(module) if len(inputs) > 1 else frozenset()
        self._tensors = [i for i, x in enumerate(inputs) if _has_storage(x)]
        self.overlaps = find(inputs, self._tensors, self._written)

    def around(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `compiled`, so that a call whose inputs overlap differently runs in eager mode."""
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

        # With Dynamo's own attributes, Dynamo would unwrap the function and skip the guard.
        attributes = getattr(compiled, "__dict__", {}).items()
        vars(run).update((k, v) for k, v in attributes if not k.startswith("_torchdynamo"))
        return run
