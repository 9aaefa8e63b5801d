"""Lets every backend of torch.compile checkpoint activations around the NPU's random operators."""

import operator
from collections.abc import Callable
from functools import wraps

import torch
from torch._functorch.partitioners import must_recompute
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy


def _is_on_npu(node: Node) -> bool:
    results = tree_leaves(node.meta.get("val"))
    return any(isinstance(x, torch.Tensor) and x.device.type == "npu" for x in results)


def _draws_nothing(node: Node, joint: GraphModule) -> bool:
    """Return whether this is attention without dropout, which is tagged as random all the same."""
    call = node.normalized_arguments(joint, normalize_to_only_use_kwargs=True)
    return call is not None and call.kwargs.get("keep_prob") == 1


def save_random_values(original: Callable[[GraphModule], bool]) -> Callable[[GraphModule], bool]:
    """Torch's partitioners first ask whether the backward pass must draw random numbers again.

    Have them save the NPU's instead. Unlike restoring a generator, that can be captured.
    """

    @wraps(original)
    def has_recomputable_rng_ops(joint: GraphModule) -> bool:
        random = [
            node
            for node in joint.graph.nodes
            if must_recompute(node)
            and torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        ]
        # If the answer is yes, torch restores a generator for every tagged node that it recomputes.
        draws_elsewhere = not all(map(_is_on_npu, random))
        for node in filter(_is_on_npu, random):
            if draws_elsewhere or not _draws_nothing(node, joint):
                results = [user for user in node.users if user.target is operator.getitem]
                for saved in (node, *results):
                    saved.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        return draws_elsewhere

    return has_recomputable_rng_ops
