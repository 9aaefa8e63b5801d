"""Replaces formulas by fused operators, before autograd if they need gradients, and else after."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from torch_npu._compiler import fused, operators
from torch_npu._compiler.builder import Builder, Match
from torch_npu._compiler.canonical import (
    are_alike,
    is_pure,
    is_scalar,
    name_of,
    operand,
    operands,
    same,
    value,
)
from torch_npu._compiler.patterns import activation, attention, loss, norm, rotary

aten = torch.ops.aten
Pattern = Callable[[Node], Iterator[Match]]

_FORMULAS = (
    norm.rms_norm,
    activation.swiglu,
    activation.gelu,
    attention.masked_softmax,
    rotary.of_rotated_copy,
    rotary.of_halves,
)
_FOR_TRAINING = (*_FORMULAS, loss.cross_entropy, attention.with_dropout)
_AFTER_AUTOGRAD = (*_FORMULAS, activation.matmul_with_bias, activation.bias_with_relu)
# These take derivatives that the fused operators do not have.
_OTHER_DERIVATIVES = ("grad", "_enter_dual_level", "enter_dual_level")


def _sources(node: Node) -> list[Node]:
    """Return the tensors whose values the node reads."""
    nodes = node.all_input_nodes[: 1 if name_of(node) in ("cast", "view") else None]
    return [source for source in nodes if not is_scalar(source)]


def _covered(root: Node, match: Match) -> list[Node]:
    """Return the formula's nodes in the graph's order."""
    found, pending = {root}, [root]
    while pending:
        new = [x for x in _sources(pending.pop()) if x not in found and x not in match.inputs]
        found.update(new)
        pending.extend(new)
    return sorted(found)


def _annotations(node: Node) -> Any:
    """Return the node's scopes and stream."""
    return node.meta.get("custom") or {}


def _can_fuse(covered: list[Node], match: Match) -> bool:
    """Return whether the formula could run as one step, without computing anything twice."""
    root, node = covered[-1], covered[0]
    while node is not root:
        if not is_pure(node):
            return False
        node = node.next
    free = set(match.inputs)  # Views and casts of the inputs may have other users.
    for node in covered[:-1]:
        if name_of(node) in ("cast", "getitem", "slice", "split") and free >= set(_sources(node)):
            free.add(node)
        elif _annotations(node) != _annotations(root) or not all(
            user in covered or is_scalar(user) for user in node.users
        ):
            return False
    return True


def _replace(root: Node, candidates: Sequence[Pattern]) -> None:
    if not isinstance(value(root), torch.Tensor) or has_free_unbacked_symbols(value(root)):
        return
    for match in (match for find in candidates for match in find(root)):
        if _can_fuse(covered := _covered(root, match), match):
            root.replace_all_uses_with(match.build(Builder(root), *match.inputs, *match.details))
            # FX would also take some of the in-place calls in Dynamo's graphs for dead code.
            for node in reversed(covered):
                if not node.users:
                    root.graph.erase_node(node)
            return


def _has_stale_values(node: Node) -> bool:
    """Return whether the node changes a shape or strides, and so an earlier node's fake value."""
    packet = getattr(aten, name, None) if (name := name_of(node)).endswith("_") else None
    return isinstance(packet, torch._ops.OpOverloadPacket) and any(
        torch.Tag.inplace_view in getattr(packet, overload).tags for overload in packet.overloads()
    )


def fuse_before_autograd(module: GraphModule) -> None:
    """Rewrite a graph that Dynamo has produced, so that its backward pass is fused too."""
    nodes = list(module.graph.nodes)
    if any(
        getattr(node.target, "__name__", "") in _OTHER_DERIVATIVES or _has_stale_values(node)
        for node in nodes
    ):
        return
    for node in reversed(nodes):  # The longest formula wins.
        if node.target is torch.ops.higher_order.tag_activation_checkpoint:
            fuse_before_autograd(getattr(module, node.args[0].target))
        elif node.users and getattr(value(node), "requires_grad", False):
            _replace(node, _FOR_TRAINING)
        elif node.users:  # A rerun with gradients, as in checkpointing, must draw the same mask.
            _replace(node, [attention.with_dropout])
    module.recompile()


def _fuse_residual_add(node: Any) -> None:
    total, gamma, epsilon = node.args
    terms = operands(total, "add")
    if not (
        terms
        and are_alike(*terms, gamma)
        and all(same(value(term).shape, value(total).shape) for term in terms)
        and value(total).is_contiguous()
        and _annotations(total) == _annotations(node)
        and not any(user < node for user in total.users)
    ):
        return
    node.target, node.args = fused.add_rms_norm, (*terms, gamma, epsilon)
    node.meta["val"] = (*value(node), value(total))
    with node.graph.inserting_after(node):
        new = node.graph.call_function(operator.getitem, (node, 2))
    total.replace_all_uses_with(new, propagate_meta=True)


def _join_matmuls(cat: Node) -> None:
    """Let matmuls write their results side by side, rather than concatenate those."""
    parts, dim = operands(cat, "cat")
    matmuls = [operand(part, "view") or part for part in parts]
    if (
        not dim
        and all(matmul.target in (aten.mm.default, aten.addmm.default) for matmul in matmuls)
        and not any(matmul.kwargs for matmul in matmuls)
        and all(len(node.users) == 1 for node in (*parts, *matmuls))
        and all(_annotations(matmul) == _annotations(cat) for matmul in matmuls)
        and are_alike(cat, *matmuls)
        and all(same(value(x).shape, value(matmuls[0]).shape) for x in matmuls)
        and all(same(value(x).shape, value(parts[0]).shape) for x in parts)
        and value(cat).is_contiguous()
    ):
        shape = None if parts[0] is matmuls[0] else parts[0].args[1]
        cat.target, cat.args = fused.joined_matmuls, ([list(x.args) for x in matmuls], shape)


def fuse(graph: Graph) -> None:
    """Rewrite a graph that AOTAutograd has produced."""
    for node in reversed(list(graph.nodes)):
        if node.users:
            _replace(node, _AFTER_AUTOGRAD)
    # Calling a function directly takes less time than dispatching its operator.
    for node in graph.nodes:
        node.target = operators.FUNCTIONS.get(node.target, node.target)
    for node in list(graph.nodes):
        if node.target is fused.rms_norm:
            _fuse_residual_add(node)
        elif node.target is fused.swiglu and operands(node.args[0], "cat"):
            _join_matmuls(node.args[0])
    graph.eliminate_dead_code()


def pass_scalars_by_value(graph: Graph) -> None:
    """Replace copies of 0-d CPU tensors to the NPU by fills, which can be captured."""
    for node in graph.find_nodes(op="call_function", target=aten._to_copy.default):
        source, copy = value(node.args[0]), value(node)
        if source.is_cpu and source.ndim == 0 and copy.device.type == "npu":
            node.target, node.kwargs = fused.uploaded, {}
            node.args = (node.args[0], copy.dtype, copy.device)


def follow_storage_offsets(nodes: Iterable[Node]) -> None:
    """Make these views follow their input's storage offset, on which Dynamo does not guard."""
    for node in nodes:
        if node.target is aten.as_strided.default and len(node.args) == 4:
            traced = value(node.args[0]).storage_offset()
            if isinstance(traced, int):
                node.target, node.args = fused.shifted_as_strided, (*node.args, traced)
