"""Analyzes a traced graph for replay: whether it can be captured, and how its inputs are used."""

from dataclasses import dataclass

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols

from torch_npu._compiler.aliases import Aliases, tensors_of, written_by


@dataclass(frozen=True)
class Traits:
    """What replay needs to know about a graph. Inputs are identified by their positions."""

    capture_blocker: str  # Why the graph cannot be captured, or "" if it can.
    device: torch.device | None = None
    scalars: tuple[int, ...] = ()
    on_host: tuple[int, ...] = ()
    dynamic: tuple[int, ...] = ()  # Their sizes, strides and bits may differ between calls.
    fixed: tuple[int, ...] = ()  # These, such as weights, are never copied.
    movable: tuple[int, ...] = ()  # These are copied into the graph if their address changes.
    with_storage: tuple[int, ...] = ()  # Their storage is read beyond their own elements.
    written: frozenset[int] = frozenset()


def _capture_blocker_in(node: Node) -> str:
    value = node.meta.get("val")
    sources = [tensor for source in node.all_input_nodes for tensor in tensors_of(source)]
    reads_device = any(not tensor.is_cpu for tensor in sources)
    if getattr(node.target, "namespace", "") == "streams" or "stream" in node.meta.get(
        "custom", {}
    ):
        return "it uses streams of its own"
    if getattr(node.target, "namespace", "") in ("torch_attn", "torchvision"):
        return f"{node.target} reads its operands on the host"
    if any(tensor.layout != torch.strided for tensor in tensors_of(node)):
        return "it has sparse tensors"
    if "format_cast" in str(node.target):
        return "it changes a tensor's format"
    if any(tensor.is_cpu for target in written_by(node) for tensor in tensors_of(target)):
        return f"{node.target} writes to a CPU tensor"
    if written_by(node) and any(word in str(node.target) for word in ("aten.set_", "resize_")):
        return f"{node.target} changes a tensor's storage"
    if any(tag.name == "cudagraph_unsafe" for tag in getattr(node.target, "tags", ())):
        return f"{node.target} is tagged as unsafe for graphs"
    if node.op == "placeholder" and not isinstance(
        value, torch.Tensor | torch.SymInt | int | float
    ):
        return "" if value is None or isinstance(value, torch.SymFloat) else "it takes an object"
    if reads_device and any(map(has_free_unbacked_symbols, tensors_of(node))):
        return f"the shape of {node.target} depends on data"
    if isinstance(node.target, torch._ops.OpOverload) and tensors_of(node):
        on_host = [tensor.is_cpu for tensor in tensors_of(node)]
        is_random = torch.Tag.nondeterministic_seeded in node.target.tags
        if all(on_host) and (reads_device or is_random):
            return f"{node.target} has its result on the CPU"
    return ""


def traits_of(module: GraphModule, static: set[int]) -> Traits:
    """Analyze a graph. `static` holds the inputs whose addresses are not expected to change."""
    nodes = list(module.graph.nodes)
    devices = {tensor.device for node in nodes for tensor in tensors_of(node) if not tensor.is_cpu}
    if capture_blocker := next(filter(None, map(_capture_blocker_in, nodes)), ""):
        return Traits(capture_blocker)
    if len(devices) != 1 or next(iter(devices)).type != "npu":
        return Traits("it does not run on one NPU")

    inputs = module.graph.find_nodes(op="placeholder")
    values = [node.meta.get("val") for node in inputs]
    tensors = {i: value for i, value in enumerate(values) if isinstance(value, torch.Tensor)}
    on_device = [i for i, tensor in tensors.items() if not tensor.is_cpu]
    aliases = Aliases(module.graph)
    # These cannot be copied, since a copy would lack the rest of the storage.
    with_storage = {i for i in tensors if aliases.storage_is_read(inputs[i])}
    if not with_storage.issubset(on_device):
        return Traits("it reads the storage around a CPU tensor")
    fixed = [i for i in on_device if i in static or i in with_storage]
    return Traits(
        capture_blocker="",
        device=devices.pop(),
        scalars=tuple(i for i in range(len(values)) if i not in tensors),
        on_host=tuple(i for i in tensors if i not in on_device),
        dynamic=tuple(i for i in on_device if i not in static or has_free_symbols(tensors[i])),
        fixed=tuple(fixed),
        movable=tuple(i for i in on_device if i not in fixed),
        with_storage=tuple(sorted(with_storage)),
        written=frozenset(i for i in on_device if aliases.is_written(inputs[i])),
    )
