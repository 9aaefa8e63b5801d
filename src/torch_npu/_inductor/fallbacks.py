"""Choosing the operators that stay aclnn calls: the listed ones, and what Inductor gets wrong."""

from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._inductor import config, lowering
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from torch_npu._compiler.aliases import Aliases, tensors_of
from torch_npu._inductor import devices

aten = torch.ops.aten
_REDUCTIONS = (
    aten.sum,
    aten.prod,
    aten.amax,
    aten.amin,
    aten.max,
    aten.min,
    aten.argmax,
    aten.argmin,
)


def is_listed(operator: Any, names: str) -> bool:
    """A name without an overload, such as aten.add, stands for all of them."""
    if not isinstance(operator, torch._ops.OpOverload):
        return False
    return not {str(operator), str(operator.overloadpacket)}.isdisjoint(names.split(","))


def _is_flat_index(node: Node) -> bool:
    """Off the CPU, Inductor would count in the order of memory."""
    is_index = node.target in (aten.argmax.default, aten.argmin.default)
    return is_index and (*node.args, None)[1] is None


def _takes_complex_number(node: Node) -> bool:
    """Inductor looks for complex tensors only, and fails on a number."""
    return any(isinstance(x, complex) for x in tree_leaves((node.args, node.kwargs)))


def _tensors_around(node: Node) -> list[torch.Tensor]:
    return [x for part in (node, *node.all_input_nodes) for x in tensors_of(part)]


def _has_negative_view(node: Node) -> bool:
    """A kernel would read the memory, whose signs are the opposite of the tensor's."""
    return any(x.is_neg() for x in _tensors_around(node))


def _reduces_bytes(node: Any) -> bool:
    """A vector of bytes has more lanes than the kernel fills, and Inductor reduces them all."""
    is_reduction = node.target.overloadpacket in _REDUCTIONS
    return is_reduction and any(x.dtype in (torch.int8, torch.uint8) for x in _tensors_around(node))


def _reads_around_input(node: Node, aliases: Aliases) -> bool:
    """Inductor builds in an input's storage offset, and copies only the input's own elements."""
    # That is right for a decomposition, which has counted from the traced input's offset.
    is_users_view = (
        node.target is aten.as_strided.default
        and len(node.args) > 3
        and str(node.meta.get("original_aten")) == str(node.target)
    )
    is_strided = is_users_view or node.target is aten.as_strided_scatter.default
    return is_strided and bool(aliases.inputs(node.all_input_nodes[0]))


def _allow_fallback(operator: Any) -> None:
    """Inductor refuses to call what it could decompose: in older releases, and where CI is set."""
    decomposes = operator in lowering.decompositions or get_decompositions([operator])
    if decomposes and operator not in lowering.lowerings:
        lowering.make_fallback(operator, warn=False, override_decomp=True)


def mark(graph: Graph) -> None:
    aliases = Aliases(graph)
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and (
            is_listed(node.target, config.npu_fallback_list)  # type: ignore[attr-defined]
            or _is_flat_index(node)
            or _takes_complex_number(node)
            or _has_negative_view(node)
            or _reduces_bytes(node)
            or _reads_around_input(node, aliases)
            or devices.is_mixed(node)
        ):
            _allow_fallback(node.target)
            node.meta["should_fallback"] = True
