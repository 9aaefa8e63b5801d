"""What replay must know of a traced graph."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves


@dataclass(frozen=True)
class Traits:
    """Inputs go by their positions."""

    obstacle: str  # why the graph cannot be captured, if it cannot
    device: torch.device | None = None
    numbers: tuple[int, ...] = ()
    on_host: tuple[int, ...] = ()
    dynamic: tuple[int, ...] = ()
    fixed: tuple[int, ...] = ()  # such as weights, which are never copied
    movable: tuple[int, ...] = ()
    written: frozenset[int] = frozenset()


def _tensors(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)]


def _memory(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _obstacle_in(node: Node) -> str:
    value = node.meta.get("val")
    sources = [tensor for source in node.all_input_nodes for tensor in _tensors(source)]
    reads_device = any(not tensor.is_cpu for tensor in sources)
    if getattr(node.target, "namespace", "") == "streams" or "stream" in node.meta.get(
        "custom", {}
    ):
        return "it uses streams of its own"
    if any(tensor.layout != torch.strided for tensor in _tensors(node)):
        return "it has sparse tensors"
    if "format_cast" in str(node.target):
        return "it changes a tensor's format"
    if node.op == "output" and any(tensor.is_conj() or tensor.is_neg() for tensor in sources):
        return "a result is a conjugate or negative view"
    if node.op == "placeholder" and not isinstance(
        value, torch.Tensor | torch.SymInt | int | float
    ):
        return "" if value is None or isinstance(value, torch.SymFloat) else "it takes an object"
    if reads_device and any(map(has_free_unbacked_symbols, _tensors(node))):
        return f"the shape of {node.target} depends on data"
    if (
        isinstance(value, torch.Tensor)
        and value.is_cpu
        and isinstance(node.target, torch._ops.OpOverload)
    ):
        is_random = torch.Tag.nondeterministic_seeded in node.target.tags
        if reads_device or is_random or node.target._schema.is_mutable:
            return f"{node.target} has its result on the CPU"
    return ""


def _written_by(node: Node) -> list[Any]:
    if not isinstance(node.target, torch._ops.OpOverload):
        return []
    arguments = node.target._schema.arguments
    named = dict(zip((a.name for a in arguments), node.args, strict=False), **node.kwargs)
    return tree_leaves([named.get(argument.name) for argument in arguments if argument.is_write])


def traits_of(module: GraphModule, static: set[int]) -> Traits:
    """`static` has the inputs whose addresses are not expected to change."""
    nodes = list(module.graph.nodes)
    devices = {tensor.device for node in nodes for tensor in _tensors(node) if not tensor.is_cpu}
    if obstacle := next(filter(None, map(_obstacle_in, nodes)), ""):
        return Traits(obstacle)
    if len(devices) != 1 or next(iter(devices)).type != "npu":
        return Traits("it does not run on one NPU")

    inputs = module.graph.find_nodes(op="placeholder")
    values = [node.meta.get("val") for node in inputs]
    tensors = {i: value for i, value in enumerate(values) if isinstance(value, torch.Tensor)}
    on_device = [i for i, tensor in tensors.items() if not tensor.is_cpu]
    targets = [target for node in nodes for target in _written_by(node) if target is not None]
    written = {_memory(tensor) for target in targets for tensor in _tensors(target)}
    # A copy would lack what lies around the tensor in its storage.
    if any("as_strided" in str(user.target) for i in on_device for user in inputs[i].users):
        static = set(on_device)
    return Traits(
        obstacle="",
        device=devices.pop(),
        numbers=tuple(i for i in range(len(values)) if i not in tensors),
        on_host=tuple(i for i in tensors if i not in on_device),
        dynamic=tuple(i for i in on_device if has_free_symbols(tensors[i])),
        fixed=tuple(i for i in on_device if i in static),
        movable=tuple(i for i in on_device if i not in static),
        written=frozenset(i for i in on_device if _memory(tensors[i]) in written),
    )
