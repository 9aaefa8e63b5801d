"""Marks the operators that fall back to aclnn: the listed ones, and those Inductor gets wrong."""

from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._inductor import config, lowering
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Graph, Node
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from torch_npu._compiler.aliases import Aliases, tensors_of
from torch_npu._inductor import devices, generators

aten, prims = torch.ops.aten, torch.ops.prims
_HALVES = (torch.float16, torch.bfloat16)
# Maps an operator to the position of the value with which it fills a tensor.
_FILL_VALUES = {aten.full.default: 1, aten.scalar_tensor.default: 0}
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
    """Return whether `names` lists the operator. A name such as aten.add covers all overloads."""
    if not isinstance(operator, torch._ops.OpOverload):
        return False
    return not {str(operator), str(operator.overloadpacket)}.isdisjoint(names.split(","))


class _StandardTable(dict[Any, Any]):
    """Decompositions that follow from the settings, which are already part of the cache's key."""

    def __reduce__(self) -> Any:
        return decompositions, (None,)


def decompositions(given: dict[Any, Any] | None) -> dict[Any, Any]:
    """Return the given table or Inductor's, without what would split an aclnn call into several."""
    listed = config.npu_fallback_list  # type: ignore[attr-defined]
    table = {k: v for k, v in (given or select_decomp_table()).items() if not is_listed(k, listed)}
    if generators.is_generating_triton():
        from torch_npu._inductor.triton.operators import fusible_decompositions

        table = fusible_decompositions(table)
    return table if given else _StandardTable(table)


def _is_unfit_for_triton(node: Node) -> bool:
    from torch_npu._inductor.triton.operators import stays_with_aclnn

    return stays_with_aclnn(node)


def _is_flat_index(node: Node) -> bool:
    """Match a flattened argmax or argmin. Except on the CPU, Inductor indexes in memory order."""
    is_index = node.target in (aten.argmax.default, aten.argmin.default)
    return is_index and (*node.args, None)[1] is None


def _takes_complex_scalar(node: Node) -> bool:
    """Match a complex scalar, on which Inductor fails. It detects only complex tensors."""
    return any(isinstance(x, complex) for x in tree_leaves((node.args, node.kwargs)))


def _tensors_around(node: Node) -> list[torch.Tensor]:
    return [x for part in (node, *node.all_input_nodes) for x in tensors_of(part)]


def _has_negative_view(node: Node) -> bool:
    """Match a tensor with the negative bit. A kernel would read its memory and ignore the bit."""
    return any(x.is_neg() for x in _tensors_around(node))


def _reduces_8_bit_integers(node: Any) -> bool:
    """Match an 8-bit reduction, in which Inductor would include unfilled vector lanes."""
    is_reduction = node.target.overloadpacket in _REDUCTIONS
    return is_reduction and any(x.dtype in (torch.int8, torch.uint8) for x in _tensors_around(node))


def _rounds_indices(node: Node, from_indices: set[Node]) -> bool:
    """Match a cast of indices to 16 bits or from int32. Inductor would neither round nor wrap."""
    if node.target is not prims.convert_element_type.default or node not in from_indices:
        return False
    source = node.all_input_nodes[0].meta["val"].dtype
    return bool(source == torch.int32 or (source != torch.bool and node.args[1] in _HALVES))


def _made_from_indices(graph: Graph) -> set[Node]:
    """Return the nodes that depend on `arange` and on no other tensor."""
    found: set[Node] = set()
    for node in graph.nodes:
        operands = [x for x in node.all_input_nodes if tensors_of(x)]
        if node.target is prims.iota.default or (operands and found.issuperset(operands)):
            found.add(node)
    return found


def round_fill_values(graph: Graph) -> None:
    """Round the value of each 16-bit constant, which Inductor would use in full precision."""
    for node in graph.nodes:
        place = _FILL_VALUES.get(node.target)
        if place is None or not isinstance(value := node.args[place], int | float):
            continue
        if (dtype := node.meta["val"].dtype) in _HALVES:
            with _disable_current_modes():
                exact = torch.tensor(value, dtype=torch.float64, device="cpu")
                node.update_arg(place, exact.to(dtype).item())


def _reads_around_input(node: Node, aliases: Aliases) -> bool:
    """Match as_strided on an input, whose offset Inductor bakes in and whose storage it drops."""
    # A decomposition's as_strided is safe, since it counts from the traced input's offset.
    is_user_view = (
        node.target is aten.as_strided.default
        and len(node.args) > 3
        and str(node.meta.get("original_aten")) == str(node.target)
    )
    is_strided = is_user_view or node.target is aten.as_strided_scatter.default
    return is_strided and bool(aliases.inputs(node.all_input_nodes[0]))


def _allow_fallback(operator: Any) -> None:
    """Register a fallback for an operator that has a decomposition.

    Otherwise Inductor rejects the fallback in older releases, and when the variable CI is set.
    """
    decomposes = operator in lowering.decompositions or get_decompositions([operator])
    if decomposes and operator not in lowering.lowerings:
        lowering.make_fallback(operator, warn=False, override_decomp=True)


def mark(graph: Graph) -> None:
    """Set `should_fallback` on the nodes that Inductor must not generate code for."""
    aliases, from_indices = Aliases(graph), _made_from_indices(graph)
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and (
            is_listed(node.target, config.npu_fallback_list)  # type: ignore[attr-defined]
            or _is_flat_index(node)
            or _takes_complex_scalar(node)
            or _has_negative_view(node)
            or _reduces_8_bit_integers(node)
            or _rounds_indices(node, from_indices)
            or _reads_around_input(node, aliases)
            or devices.is_mixed(node)
            or (generators.is_generating_triton() and _is_unfit_for_triton(node))
        ):
            _allow_fallback(node.target)
            node.meta["should_fallback"] = True
