"""Alias analysis: which of a graph's nodes share memory, and who reads and writes it."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from torch_npu._compiler import fused, user_kernels

# These return a view of their first operand, although their schemas do not say so.
_UNDECLARED_VIEWS = ("aten::_unsafe_view", "_c10d_functional::wait_tensor")
# The outputs of these depend on an operand's storage offset, or on other parts of its storage.
_READ_STORAGE = ("as_strided", "storage_offset", "aten.set", "aten.resize")


def tensors_of(node: Node) -> list[torch.Tensor]:
    """Return the fake tensors that stand for the node's outputs."""
    return [leaf for leaf in tree_leaves(node.meta.get("val")) if isinstance(leaf, torch.Tensor)]


def written_by(node: Node) -> list[Node]:
    """Return the operands that the node mutates."""
    if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
        return user_kernels.written_by(node)
    arguments = node.target._schema.arguments
    named = dict(zip((a.name for a in arguments), node.args, strict=False), **node.kwargs)
    leaves = tree_leaves([named.get(argument.name) for argument in arguments if argument.is_write])
    return [leaf for leaf in leaves if isinstance(leaf, Node)]


def is_view(node: Node) -> bool:
    """Return whether the node's output is a view of its first operand."""
    if node.target is operator.getitem:
        return isinstance(node.args[0], Node) and is_view(node.args[0])
    if not isinstance(node.target, torch._ops.OpOverload):
        return node.target is fused.shifted_as_strided
    return node.target.is_view or node.target._schema.name in _UNDECLARED_VIEWS


def reads_storage(node: Node) -> bool:
    """Return whether copying an operand, with its sizes and strides, could change the output."""
    if node.op != "call_function":
        return False
    for operand in node.all_input_nodes:
        if operand.op == "get_attr":
            body = getattr(node.graph.owning_module, str(operand.target), None)
            if isinstance(body, GraphModule) and any(map(reads_storage, body.graph.nodes)):
                return True
    # A custom operator that writes to a view is given the base, and the view's storage offset.
    names = [str(node.target), *(name for name in node.kwargs if name.startswith("_"))]
    return any(word in name for name in names for word in _READ_STORAGE)


class Aliases:
    """Groups of nodes that may share memory. A pass that creates a new alias must call `join`.

    The fake tensors alone are not enough, since their storages describe the graph as it was traced.
    """

    def __init__(self, graph: Graph) -> None:
        self._groups: dict[Node, list[Node]] = {node: [node] for node in graph.nodes}
        # If a mutated input requires gradients, AOTAutograd copies an output into it after the
        # graph.
        results = tree_leaves(graph.output_node().meta.get("desc", []))
        self._written_afterwards = {x.mutated_input for x in results if hasattr(x, "mutated_input")}
        first_in_storage: dict[Any, Node] = {}
        for node in graph.nodes:
            value = node.meta.get("val")
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                storage = StorageWeakRef(value.untyped_storage())
                self.join(node, first_in_storage.setdefault(storage, node))
            for source in node.all_input_nodes[:1] if is_view(node) else written_by(node):
                self.join(node, source)

    def of(self, node: Node) -> list[Node]:
        return self._groups.setdefault(node, [node])

    def join(self, first: Node, second: Node) -> None:
        smaller, larger = sorted((self.of(first), self.of(second)), key=len)
        if smaller is not larger:
            larger.extend(smaller)
            self._groups.update(dict.fromkeys(smaller, larger))

    def share(self, first: Node, second: Node) -> bool:
        return self.of(first) is self.of(second)

    def users(self, node: Node) -> Iterator[Node]:
        return (user for alias in self.of(node) for user in alias.users)

    def inputs(self, node: Node) -> list[Node]:
        """Return the graph's inputs and constants that share memory with the node."""
        return [alias for alias in self.of(node) if alias.op in ("placeholder", "get_attr")]

    def is_returned(self, node: Node) -> bool:
        return any(user.op == "output" for user in self.users(node))

    def is_written(self, node: Node) -> bool:
        return any(
            self.share(target, node) for user in self.users(node) for target in written_by(user)
        )

    def changes(self, node: Node) -> bool:
        """Return whether the memory is mutated in the graph, or by AOTAutograd right after it."""
        return self.is_written(node) or any(
            source.meta.get("desc") in self._written_afterwards for source in self.inputs(node)
        )

    def storage_is_read(self, node: Node) -> bool:
        """Return whether any output depends on the node's storage offset or surrounding storage."""
        pending, seen = [node], set()
        while pending:
            for user in self.users(current := pending.pop()):
                if reads_storage(user):
                    return True
                if user not in seen and _copies_storage(user, self, current):
                    seen.add(user)
                    pending.append(user)
        return False


def _copies_storage(user: Node, aliases: Aliases, node: Node) -> bool:
    """Return whether `user` is a functionalized write, which copies the node's whole storage."""
    name = getattr(user.target, "__name__", "").partition(".")[0]
    copies = name in ("copy", "slice_scatter", "select_scatter", "diagonal_scatter")
    return copies and aliases.share(user.all_input_nodes[0], node)
