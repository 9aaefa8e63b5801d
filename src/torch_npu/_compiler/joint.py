"""Passes over the joint graph, which holds the forward and the backward pass until it is split."""

from functools import partial
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from torch_npu._compiler.aliases import Aliases, is_view, tensors_of
from torch_npu._compiler.builder import Builder
from torch_npu._compiler.canonical import are_floats, is_on_npu, operands, same, value

aten, ours = torch.ops.aten, torch.ops.npu_compiler
# What autocast repeats for each user of a tensor, and what models repeat in each layer to prepare
# masks and angles.
_REPEATED = (
    *(aten._to_copy, aten.cat, aten.neg),
    *(aten.empty, aten.fill, aten.triu, aten.eq, aten.logical_not, aten.bitwise_not),
)
_DENSE = torch.contiguous_format
_CONTEXT = ("partitioner_tag", "recompute", "ac_graph_id", "custom")


def fuse_dropout(graph: Graph) -> None:
    """Replace dropout's boolean masks by CANN's, which have one bit for each element.

    This comes after autograd, so that it also finds the dropout within composite operators.
    """
    if torch._inductor.config.fallback_random:  # The program asks for eager mode's masks.
        return
    for node in graph.find_nodes(op="call_function", target=aten.native_dropout.default):
        x, p, is_training = node.args
        outputs = [[user for user in node.users if user.args[1:] == (index,)] for index in (0, 1)]
        backward = [user for mask in outputs[1] for user in mask.users]
        if not (
            is_training
            and isinstance(p, float)
            and 0 < p < 1
            and all(user.target is aten.native_dropout_backward.default for user in backward)
            and all(user.args[2] == 1 / (1 - p) for user in backward)
            and are_floats(x)
            and not has_free_unbacked_symbols(value(x))
        ):
            continue
        bits = Builder(node)(ours.dropout_mask.default, x, p)
        for result in (*outputs[0], *backward):
            add = Builder(result)
            y = add(ours.dropout.default, result.args[0] if result in backward else x, bits, p)
            if not value(result).is_contiguous():
                y = add.in_memory_order(partial(add, aten.clone.default, memory_format=_DENSE), y)
            result.replace_all_uses_with(y)
        for unused in (*backward, *outputs[0], *outputs[1], node):
            graph.erase_node(unused)


def _may_repeat(node: Node) -> bool:
    if node.target is aten.empty.memory_format:
        return all(user.target is aten.fill.Scalar for user in node.users)
    return getattr(node.target, "overloadpacket", None) in _REPEATED or is_view(node)


def _share_repeated(graph: Graph) -> None:
    """Compute each repeated value once. It is then also saved once for the backward pass."""
    aliases = Aliases(graph)
    first: dict[str, Node] = {}
    for node in list(graph.nodes):
        if not _may_repeat(node) or not all(t.device.type == "npu" for t in tensors_of(node)):
            continue
        key = repr((node.target, node.args, node.kwargs, [node.meta.get(k) for k in _CONTEXT]))
        earlier = first.setdefault(key, node)
        if not (
            earlier is node
            or any(map(aliases.is_returned, (node, earlier)))
            or any(map(aliases.changes, (node, earlier, *node.all_input_nodes)))
        ):
            aliases.join(node, earlier)
            node.replace_all_uses_with(earlier)
            graph.erase_node(node)


def _add_without_casts(graph: Graph) -> None:
    """Accumulate 16-bit gradients directly into float32 ones, since CANN's add takes both."""
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        terms = operands(node, "add")
        if not terms or not all(is_on_npu(x, torch.float32) for x in terms):
            continue
        for index, cast in enumerate(terms):
            if cast.target is not aten._to_copy.default or len(cast.users) > 1:
                continue
            narrow, total = value(cast.args[0]), value(node)
            if (
                are_floats(cast.args[0], *terms)
                and narrow.device == total.device
                and same(narrow.stride(), value(cast).stride())
                and all(cast.meta.get(key) == node.meta.get(key) for key in _CONTEXT)
            ):
                node.update_arg(index, cast.args[0])
                break


def partition(module: GraphModule, inputs: Any, fuses: bool, **kwargs: Any) -> Any:
    """Optimize a joint graph, and split it into the forward and the backward graph."""
    if fuses:
        fuse_dropout(module.graph)
        _share_repeated(module.graph)
        _add_without_casts(module.graph)
        module.recompile()
    return default_partition(module, inputs, **kwargs)
