"""What replay must know of a traced graph."""

from dataclasses import dataclass

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols, has_free_unbacked_symbols

from torch_npu._compiler.aliases import Aliases, tensors_of, written_by


@dataclass(frozen=True)
class Traits:
    """Inputs go by their positions."""

    obstacle: str  # why the graph cannot be captured, if it cannot
    device: torch.device | None = None
    numbers: tuple[int, ...] = ()
    on_host: tuple[int, ...] = ()
    dynamic: tuple[int, ...] = ()  # whose sizes, strides and bits may differ between calls
    fixed: tuple[int, ...] = ()  # such as weights, which are never copied
    movable: tuple[int, ...] = ()
    with_storage: tuple[int, ...] = ()  # whose storage is read beyond their own elements
    written: frozenset[int] = frozenset()


def _obstacle_in(node: Node) -> str:
    value = node.meta.get("val")
    sources = [tensor for source in node.all_input_nodes for tensor in tensors_of(source)]
    reads_device = any(not tensor.is_cpu for tensor in sources)
    if getattr(node.target, "namespace", "") == "streams" or "stream" in node.meta.get(
        "custom", {}
    ):
        return "it uses streams of its own"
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
    """`static` has the inputs whose addresses are not expected to change."""
    nodes = list(module.graph.nodes)
    devices = {tensor.device for node in nodes for tensor in tensors_of(node) if not tensor.is_cpu}
    if obstacle := next(filter(None, map(_obstacle_in, nodes)), ""):
        return Traits(obstacle)
    if len(devices) != 1 or next(iter(devices)).type != "npu":
        return Traits("it does not run on one NPU")

    inputs = module.graph.find_nodes(op="placeholder")
    values = [node.meta.get("val") for node in inputs]
    tensors = {i: value for i, value in enumerate(values) if isinstance(value, torch.Tensor)}
    on_device = [i for i, tensor in tensors.items() if not tensor.is_cpu]
    aliases = Aliases(module.graph)
    # A copy would lack what lies around the tensor in its storage.
    with_storage = {i for i in tensors if aliases.storage_is_read(inputs[i])}
    if not with_storage.issubset(on_device):
        return Traits("it reads the storage around a CPU tensor")
    fixed = [i for i in on_device if i in static or i in with_storage]
    return Traits(
        obstacle="",
        device=devices.pop(),
        numbers=tuple(i for i in range(len(values)) if i not in tensors),
        on_host=tuple(i for i in tensors if i not in on_device),
        dynamic=tuple(i for i in on_device if i not in static or has_free_symbols(tensors[i])),
        fixed=tuple(fixed),
        movable=tuple(i for i in on_device if i not in fixed),
        with_storage=tuple(sorted(with_storage)),
        written=frozenset(i for i in on_device if aliases.is_written(inputs[i])),
    )
