"""Replaces the Inductor passes that change results. Graphs for other devices keep Inductor's."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.fx import Graph, GraphModule
from torch.utils.checkpoint import CheckpointPolicy

from torch_npu._compiler import copies
from torch_npu._compiler.aliases import Aliases, is_view, tensors_of, written_by
from torch_npu._inductor import in_place, user_kernels


def _uses_npu(graph: Graph) -> bool:
    return any(x.device.type == "npu" for node in graph.nodes for x in tensors_of(node))


def _for_npu_graphs(
    replacement: Callable[[Graph], None], original: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a pass that chooses between the two. The graph is the original's last argument."""

    @wraps(original)
    def run(*args: Any) -> Any:
        return replacement(args[-1]) if _uses_npu(args[-1]) else original(*args)

    return run


def replace_remove_noop_ops(original: Callable[..., Any]) -> Callable[..., Any]:
    return _for_npu_graphs(copies.remove_noop_ops, original)


def replace_reinplace(original: Callable[..., Any]) -> Callable[..., Any]:
    def reinplace(graph: Graph) -> None:
        copies.reinplace(graph, scatters_fuse=True)
        user_kernels.copy_kept_arguments(graph)
        in_place.declare_writes(graph)

    return _for_npu_graphs(reinplace, original)


def _save_readers_of_mutated_inputs(joint: Graph) -> None:
    """Forbid the backward pass to recompute a value from an input that has been overwritten."""
    aliases = Aliases(joint)
    for source in filter(aliases.changes, joint.find_nodes(op="placeholder")):
        for user in aliases.users(source):
            is_forward = user.meta.get("partitioner_tag") != "is_backward"
            if is_forward and tensors_of(user) and not is_view(user) and not written_by(user):
                user.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def wrap_partitioner(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if _uses_npu(joint.graph):
            _save_readers_of_mutated_inputs(joint.graph)
        return original(joint, *args, **kwargs)

    return partition


def keep_cumsum(pattern_passes: list[Any]) -> None:
    """Stop the patterns that rewrite `cumsum` from matching on the NPU."""

    def allows(check: Callable[[Any], bool], match: Any) -> bool:
        return check(match) and all(x.device.type != "npu" for x in tensors_of(match.output_node()))

    for patterns in pattern_passes:
        for entry in patterns.patterns.get(("call_function", torch.ops.aten.cumsum.default), []):
            entry.extra_check = partial(allows, entry.extra_check)
