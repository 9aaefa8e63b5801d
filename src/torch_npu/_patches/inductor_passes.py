"""Our passes in place of those of Inductor's that change results. Other devices keep Inductor's."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch._inductor import compile_fx
from torch._inductor.fx_passes import post_grad
from torch.fx import Graph, GraphModule
from torch.utils.checkpoint import CheckpointPolicy

from torch_npu._compiler import copies
from torch_npu._compiler.aliases import Aliases, is_view, tensors_of, written_by


def _uses_npu(graph: Graph) -> bool:
    return any(x.device.type == "npu" for node in graph.nodes for x in tensors_of(node))


def _replace(owner: Any, name: str, ours: Callable[[Graph], None]) -> None:
    """The pass takes the graph as its last argument."""
    theirs = getattr(owner, name)

    @wraps(theirs)
    def run(*args: Any) -> Any:
        return ours(args[-1]) if _uses_npu(args[-1]) else theirs(*args)

    setattr(owner, name, run)


def _save_what_reads_written_inputs(joint: Graph) -> None:
    """The backward pass must not recompute a value from an input that has been overwritten."""
    aliases = Aliases(joint)
    for source in filter(aliases.changes, joint.find_nodes(op="placeholder")):
        for user in aliases.users(source):
            is_forward = user.meta.get("partitioner_tag") != "is_backward"
            if is_forward and tensors_of(user) and not is_view(user) and not written_by(user):
                user.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _guard_partitioner() -> None:
    owner: Any = compile_fx
    theirs = owner.min_cut_rematerialization_partition

    @wraps(theirs)
    def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if _uses_npu(joint.graph):
            _save_what_reads_written_inputs(joint.graph)
        return theirs(joint, *args, **kwargs)

    owner.min_cut_rematerialization_partition = partition


def _keep_cumulative_sums() -> None:
    """The closed form for a constant's cumsum fails for a 0-d tensor, and ignores `dtype`."""

    def allows(check: Callable[[Any], bool], match: Any) -> bool:
        return check(match) and all(x.device.type != "npu" for x in tensors_of(match.output_node()))

    for patterns in post_grad.pass_patterns:
        for entry in patterns.patterns.get(("call_function", torch.ops.aten.cumsum.default), []):
            entry.extra_check = partial(allows, entry.extra_check)


def register() -> None:
    _keep_cumulative_sums()
    _guard_partitioner()
    _replace(post_grad, "remove_noop_ops", copies.remove_noop_ops)
    _replace(post_grad, "reinplace_inplaceable_ops", partial(copies.reinplace, scatters_fuse=True))
