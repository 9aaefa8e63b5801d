"""Removes the copies that functionalization adds, where the program cannot observe the change.

These passes replace Inductor's `remove_noop_ops` and `reinplace_inplaceable_ops`. Those lose track
of aliases as they edit the graph, so that writes to inputs and copies of inputs get lost.
"""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import get_mutable_args
from torch._inductor.fx_passes.post_grad import noop_registry
from torch._inductor.fx_utils import get_fake_args_kwargs
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import (
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)
from torch.utils._pytree import tree_leaves

from torch_npu._compiler import user_kernels
from torch_npu._compiler.aliases import Aliases, is_view

aten = torch.ops.aten
_higher_order = torch.ops.higher_order

# Maps an operator that returns a changed copy of its first operand to its in-place form.
_IN_PLACE = {
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
    aten._unsafe_index_put.default: aten.index_put_.default,
    torch.ops._c10d_functional.all_reduce.default: torch.ops._c10d_functional.all_reduce_.default,
}
# Maps an operator that replaces a part of its first operand to the view of that part.
_SCATTERED_VIEW = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
}
_READ_NO_DATA = (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default)


def _same(first: Any, second: Any) -> bool:
    return statically_known_true(sym_eq(first, second))


def _same_layout(first: Node, second: Node) -> bool:
    a, b = first.meta.get("val"), second.meta.get("val")
    return (
        isinstance(a, torch.Tensor)
        and isinstance(b, torch.Tensor)
        and a.layout == b.layout == torch.strided
        and (a.dtype, a.device, a.is_conj(), a.is_neg())
        == (b.dtype, b.device, b.is_conj(), b.is_neg())
        and _same(a.shape, b.shape)
        and _same(a.stride(), b.stride())
    )


def _can_replace(source: Node, copy: Node, aliases: Aliases) -> bool:
    """Return whether the copy's users would see no difference in the source's layout."""
    if not _same_layout(source, copy):
        return False
    a, b = source.meta["val"], copy.meta["val"]
    if _same(a.storage_offset(), b.storage_offset()) and _same(
        a.untyped_storage().nbytes(), b.untyped_storage().nbytes()
    ):
        return True
    # A view as a wider dtype needs an aligned offset.
    wider = (aten.view.dtype, aten.view_as_complex.default)
    return not (
        aliases.is_returned(copy)
        or aliases.storage_is_read(copy)
        or any(user.target in wider for user in aliases.users(copy))
    )


def _is_redundant(node: Node, source: Node, aliases: Aliases) -> bool:
    if is_view(node):
        return _same_layout(source, node) and all(user.op != "output" for user in node.users)
    if aliases.changes(source) or aliases.is_written(node) or aliases.storage_is_read(node):
        return False
    if aliases.is_returned(node) and (aliases.inputs(source) or aliases.is_returned(source)):
        return False
    pins = any(operand.kwargs.get("pin_memory") for operand in node.all_input_nodes)
    return not pins and _can_replace(source, node, aliases)


def remove_noop_ops(graph: Graph) -> None:
    """Remove the copies and views that equal their operand."""
    aliases = Aliases(graph)
    for node in list(graph.nodes):
        if node.target not in noop_registry:
            continue
        changes_nothing, place = noop_registry[node.target]
        source = node.args[place] if isinstance(place, int) else place(node.args)
        is_known, args, kwargs = get_fake_args_kwargs(node)
        if (
            is_known
            and isinstance(source, Node)
            and _same_layout(source, node)
            and changes_nothing(*args, **kwargs)
            and _is_redundant(node, source, aliases)
        ):
            aliases.join(node, source)
            node.replace_all_uses_with(source)
            graph.erase_node(node)


def _stream_of(node: Node) -> Any:
    return node.meta.get("custom", {}).get("stream")


class _Reinplacer:
    """Lets an operator overwrite its operand if nothing reads the old value afterwards."""

    def __init__(self, graph: Graph, only_inputs: bool) -> None:
        self.graph = graph
        self.aliases = Aliases(graph)
        self.only_inputs = only_inputs
        self.redundant_write_backs: list[Node] = []
        self.redundant_results: list[Any] = []

    def run(self) -> None:
        for node in list(self.graph.nodes):
            if not node.users:  # This also skips the nodes that were erased.
                continue
            if node.target in _IN_PLACE or node.target in _SCATTERED_VIEW:
                self._visit_update(node)
            elif node.target is _higher_order.auto_functionalized_v2:
                self._visit_custom(node, dict(enumerate(node.kwargs["_all_bases"])))
            elif node.target is _higher_order.auto_functionalized:
                names = get_mutable_args(node.args[0])[0]
                self._visit_custom(node, {name: node.kwargs.get(name) for name in names})
            elif node.target is user_kernels.FUNCTIONAL:
                self._visit_user_kernel(node)
        for write_back in self.redundant_write_backs:
            write_back.replace_all_uses_with(write_back.all_input_nodes[0])
            self.graph.erase_node(write_back)
        for result in self.redundant_results:
            launch, name = result.args
            result.replace_all_uses_with(launch.kwargs["kwargs"][name])
            self.graph.erase_node(result)

    def _visit_update(self, node: Any) -> None:
        # A write to a nested view is a chain of scatters, each into the previous one's base.
        chain = [node, *self._scatters_of(node, node.args[0])]
        for length in sorted({len(chain), 1}, reverse=True):
            result, target = chain[length - 1], chain[length - 1].args[0]
            if self._claim(node, target, result, chain[1:length]):
                self._write_in_place(node, chain[:length])
                return

    def _scatters_of(self, node: Any, view: Any) -> list[Any]:
        """Return the node's only user, if it scatters the view's new value back, and so on."""
        user, *others = node.users or [None]
        is_inverse = (
            user is not None
            and _SCATTERED_VIEW.get(user.target) is view.target
            and (user.args[0], *user.args[2:]) == view.args
            and (user.args[1], user.kwargs) == (node, view.kwargs)
        )
        return [user, *self._scatters_of(user, user.args[0])] if is_inverse and not others else []

    def _write_in_place(self, node: Any, chain: list[Any]) -> None:
        target = node.args[0]
        if node.target in _IN_PLACE:
            node.target = _IN_PLACE[node.target]
            self.aliases.join(node, target)
            if len(chain) == 1:
                return
            erased = chain[1:]
        else:
            view, part = _SCATTERED_VIEW[node.target], (target, *node.args[2:])
            with self.graph.inserting_before(node):
                place = self._add(node, view, part, node.kwargs)
                self._add(node, aten.copy_.default, (place, node.args[1]), {})
            erased = chain
        self._erase_scatters(erased)

    def _erase_scatters(self, chain: list[Any]) -> None:
        chain[-1].replace_all_uses_with(chain[-1].args[0])
        for scatter in reversed(chain):
            self.graph.erase_node(scatter)

    def _add(self, template: Node, target: Any, args: tuple[Any, ...], kwargs: Any) -> Node:
        node = self.graph.call_function(target, args, kwargs)
        _, fake_args, fake_kwargs = get_fake_args_kwargs(node)
        value = target(*fake_args, **fake_kwargs) if target.is_view else fake_args[0]
        node.meta = {"val": value, "custom": template.meta.get("custom", {})}
        self.aliases.join(node, args[0])
        return node

    def _visit_custom(self, node: Any, written: dict[Any, Any]) -> None:
        """Reinplace a custom operator, whose last outputs are its mutated operands' new values."""
        first = len(node.meta["val"]) - len(written)
        results = {user.args[1]: user for user in node.users if user.target is operator.getitem}
        node.meta["only_clone_these_tensors"] = [
            name
            for place, (name, target) in enumerate(written.items(), first)
            if target is not None
            and not (
                isinstance(target, Node)
                and len(results) == len(node.users)
                and self._claim(node, target, results.get(place), [])
            )
        ]

    def _visit_user_kernel(self, node: Any) -> None:
        """Reinplace a Triton kernel, which returns only the arguments that it has copied."""
        results, copied = user_kernels.results_of(node), []
        for name in node.kwargs["tensors_to_clone"]:
            target, result = node.kwargs["kwargs"][name], results.get(name)
            chain = self._scatters_of(result, target) if result else []
            if chain and self._claim(node, chain[-1].args[0], chain[-1], chain):
                self._erase_scatters(chain)
            elif not self._claim(node, target, result, []):
                copied.append(name)
                continue
            if result is not None:
                self.redundant_results.append(result)
        node.update_kwarg("tensors_to_clone", copied)

    def _readers(self, node: Node) -> Iterator[Node]:
        for user in self.aliases.users(node):
            if getattr(user.target, "namespace", "") == "_c10d_functional":
                yield user
                # A collective keeps reading its operand until it is waited for.
                for later in user.users:
                    yield from later.users if later.target is operator.getitem else [later]
            elif not is_view(user) and user.target not in _READ_NO_DATA:
                yield user

    def _claim(self, node: Node, target: Node, result: Node | None, chain: list[Node]) -> bool:
        """Return whether the node may overwrite the target, and if so alias its output to it."""
        aliases, value = self.aliases, target.meta.get("val")
        operands = [x for x in tree_leaves((node.args, node.kwargs)) if isinstance(x, Node)]
        values = [x.meta["val"] for x in operands if isinstance(x.meta.get("val"), torch.SymInt)]
        if (
            not isinstance(value, torch.Tensor)
            or value.layout != torch.strided
            or (node.target in _SCATTERED_VIEW and has_free_unbacked_symbols(values))
            or self._may_overlap_itself(target)
            or sum(aliases.share(operand, target) for operand in operands) > 1
            or (result is not None and not _can_replace(target, result, aliases))
        ):
            return False
        readers = [reader for reader in self._readers(target) if reader not in chain]
        if any(_stream_of(reader) != _stream_of(node) for reader in readers):
            return False
        later = [reader for reader in readers if reader > node]
        if inputs := aliases.inputs(target):
            if not self._is_overwritten_anyway(inputs, later, result):
                return False
        elif later or (self.only_inputs and node.target in _SCATTERED_VIEW):
            return False
        # Inductor may give a fallback a copy of a view of a temporary, and so lose the write.
        if "should_fallback" in node.meta and not inputs:
            return False
        if result is not None:
            aliases.join(result, target)
        return True

    def _may_overlap_itself(self, node: Node) -> bool:
        value = node.meta["val"]
        overlapping_views = (aten.unfold.default, aten.as_strided.default)
        return any(alias.target in overlapping_views for alias in self.aliases.of(node)) or any(
            _same(stride, 0) and not _same(size, 1)
            for size, stride in zip(value.shape, value.stride(), strict=True)
        )

    def _is_overwritten_anyway(
        self, inputs: list[Node], later: list[Node], result: Node | None
    ) -> bool:
        """Return whether the input's only later use is the copy that writes its final value."""
        if len(inputs) != 1 or len(later) != 1:
            return False
        write_back: Any = later[0]
        if write_back.target is not aten.copy_.default or write_back.args[0] is not inputs[0]:
            return False
        final = write_back.args[1]
        if not isinstance(final, Node) or self.aliases.share(final, inputs[0]):
            return False
        if result is None:
            return True
        if self.aliases.is_returned(result) or self.aliases.is_written(result):
            return False
        if not self.aliases.share(final, result):
            return all(reader < write_back for reader in self._readers(result))
        # A view into the input with the same sizes and strides is the input itself.
        if not _same_layout(final, inputs[0]) or self._may_overlap_itself(result):
            return False
        self.redundant_write_backs.append(write_back)
        return True


def reinplace(graph: Graph, scatters_fuse: bool = False) -> None:
    """Turn functional updates into in-place writes. Afterwards the graph is no longer functional.

    With `scatters_fuse`, only scatters into inputs are changed, since Inductor fuses the others
    into its kernels.
    """
    _Reinplacer(graph, only_inputs=scatters_fuse).run()
