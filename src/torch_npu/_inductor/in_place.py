"""Keeps writes in order with reads, where an in-place operator or a view falls back to aclnn.

Inductor's own fallback overlooks the write. It computes earlier expressions of the operand only
afterwards, from the new values, and reuses the result's memory although that is the operand's.
Likewise, it does not connect a write with the expressions of a view that falls back.
"""

from collections.abc import Callable
from functools import cache
from operator import getitem
from typing import Any

import torch
from torch._inductor import lowering
from torch._inductor.virtualized import V
from torch._library.utils import mutates_and_returns_first_arg
from torch.fx import Graph, Node
from torch.fx.node import has_side_effect

from torch_npu._compiler.aliases import Aliases, is_view


@has_side_effect
def _finish_reads(*tensors: Any) -> None:
    """Compute the pending expressions that read these tensors."""
    for tensor in tensors:
        tensor.realize()
        V.graph.mark_buffer_mutated(tensor.get_name())


_finish_reads._inductor_lowering_function = True  # type: ignore[attr-defined]


@cache
def _lowering_of(operator: Any) -> Callable[..., Any]:
    call = lowering.fallback_handler(operator, add_to_fallback_set=False)

    def write_in_place(target: Any, *args: Any, **kwargs: Any) -> Any:
        _finish_reads(target)
        call(target, *args, **kwargs)
        return target

    write_in_place._inductor_lowering_function = True  # type: ignore[attr-defined]
    return has_side_effect(write_in_place)


def _falls_back(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and (
        "should_fallback" in node.meta or lowering.fallback_node_due_to_unsupported_type(node)
    )


def _is_opaque_view(node: Node) -> bool:
    if node.target is getitem:
        return _is_opaque_view(node.all_input_nodes[0])
    # A view as another dtype falls back if the width changes.
    always = node.target in lowering.fallbacks or node.target is torch.ops.aten.view.dtype
    return is_view(node) and (always or _falls_back(node))


def _is_write(node: Node) -> bool:
    return (
        isinstance(node.target, torch._ops.OpOverload)
        and mutates_and_returns_first_arg(node.target)
        and torch.Tag.inplace_view not in node.target.tags
    )


def declare_writes(graph: Graph) -> None:
    """Tell Inductor of the writes that it would overlook. The graph's writes must be in place."""
    aliases, writes = Aliases(graph), list(filter(_is_write, graph.nodes))
    for write in writes:
        earlier = [x for x in aliases.of(write.all_input_nodes[0]) if x < write]
        if views := [x for x in earlier if _is_opaque_view(x)]:
            tensors = [x for x in earlier if x in views or x.op == "placeholder"]
            tensors = [x for x in tensors if isinstance(x.meta.get("val"), torch.Tensor)]
            with graph.inserting_before(write):
                graph.call_function(_finish_reads, tuple(sorted(tensors)))
    for write in filter(_falls_back, writes):
        write.target = _lowering_of(write.target)
