"""Lowers the in-place operators that fall back to aclnn.

Inductor's own fallback overlooks the write. It computes earlier expressions of the operand only
afterwards, from the new values, and reuses the result's memory although that is the operand's.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._inductor import lowering
from torch._inductor.virtualized import V
from torch._library.utils import mutates_and_returns_first_arg
from torch.fx import Graph
from torch.fx.node import has_side_effect


@cache
def _lowering_of(operator: Any) -> Callable[..., Any]:
    call = lowering.fallback_handler(operator, add_to_fallback_set=False)

    def write_in_place(target: Any, *args: Any, **kwargs: Any) -> Any:
        target.realize()
        V.graph.mark_buffer_mutated(target.get_name())
        call(target, *args, **kwargs)
        return target

    write_in_place._inductor_lowering_function = True  # type: ignore[attr-defined]
    return has_side_effect(write_in_place)


def lower_fallbacks(graph: Graph) -> None:
    """Give each in-place operator that falls back a lowering that declares its write."""
    for node in graph.nodes:
        if (
            isinstance(node.target, torch._ops.OpOverload)
            and mutates_and_returns_first_arg(node.target)
            and torch.Tag.inplace_view not in node.target.tags
            and (
                "should_fallback" in node.meta
                or lowering.fallback_node_due_to_unsupported_type(node)
            )
        ):
            node.target = _lowering_of(node.target)
