"""Finds the formulas of fused operators in a graph of ATen operators, and replaces them."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from torch_npu._compiler import fused
from torch_npu._compiler.scopes import scopes_of

aten = torch.ops.aten
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)

# A match holds the function that replaces a node, its arguments, and the other nodes it covers.
Match = tuple[Any, tuple[Any, ...], list[Node]]


def _is(node: Any, *targets: Any) -> bool:
    return isinstance(node, Node) and node.target in targets and "alpha" not in node.kwargs


def _value(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else node


def _same(first: Any, second: Any) -> bool:
    return statically_known_true(sym_eq(first, second))


def _same_float_dtype(*nodes: Any) -> bool:
    """Return whether all are NPU tensors of the same floating-point dtype."""
    values = [_value(node) for node in nodes]
    return all(
        isinstance(value, torch.Tensor)
        and value.device.type == "npu"
        and value.dtype == values[0].dtype in _FLOATS
        for value in values
    )


def _operands(node: Any, target: Any) -> list[tuple[Any, Any]]:
    """Return the operands of a commutative operator in both orders, if the node calls it."""
    return [node.args, node.args[::-1]] if _is(node, target) else []


def _uncast(node: Any, casts: list[Node]) -> Any:
    while _is(node, aten._to_copy.default) and _value(node).device == _value(node.args[0]).device:
        casts.append(node)
        node = node.args[0]
    return node


def _half(node: Any) -> tuple[Node, int, int] | None:
    """If the node is half of a tensor, return that tensor, the dimension, and which half it is."""
    splits = (aten.split.Tensor, aten.split_with_sizes.default)
    if _is(node, operator.getitem) and _is(node.args[0], *splits):
        whole, dim = node.args[0].args[0], (*node.args[0].args, 0)[2]
    elif _is(node, aten.slice.Tensor) and len(node.args) in (3, 4):
        whole, dim = node.args[:2]
    else:
        return None
    part, whole_value = _value(node), _value(whole)
    dim %= whole_value.ndim
    offset = part.storage_offset() - whole_value.storage_offset()
    if _same(2 * part.shape[dim], whole_value.shape[dim]) and not _same(whole_value.stride(dim), 0):
        for index in (0, 1):
            if _same(offset, index * part.shape[dim] * whole_value.stride(dim)):
                return whole, dim, index
    return None


def _rms_norm(node: Node) -> Iterator[Match]:
    # Torch's formula casts to the narrow dtype after multiplying by gamma, and transformers'
    # before.
    narrowing: list[Node] = []
    scaled = _uncast(node, narrowing)
    for gamma, normal in _operands(scaled, aten.mul.Tensor):
        inner = [*narrowing, scaled][1:]
        product = _uncast(normal, inner)
        for wide, root in _operands(product, aten.mul.Tensor):
            if not _is(root, aten.rsqrt.default):
                continue
            total = root.args[0]
            if not _is(total, aten.add.Tensor, aten.add.Scalar) or len(total.args) != 2:
                continue
            mean, epsilon = total.args
            if not _is(mean, aten.mean.dim) or not isinstance(epsilon, float):
                continue
            square, x = mean.args[0], _uncast(wide, inner)
            if (
                _is(square, aten.pow.Tensor_Scalar)
                and square.args[1] == 2
                and _uncast(square.args[0], inner) is x
                and _same_float_dtype(x, gamma, node)
                and mean.args[1:] in (([-1], True), ([_value(x).ndim - 1], True))
                and _same(_value(gamma).shape, _value(x).shape[-1:])
                and all(_value(cast).dtype in (torch.float32, _value(x).dtype) for cast in inner)
                and _value(node).is_contiguous()
            ):
                yield (
                    fused.rms_norm,
                    (x, gamma, epsilon),
                    [*inner, product, root, total, mean, square],
                )


def _swiglu(node: Node) -> Iterator[Match]:
    for gate, linear in _operands(node, aten.mul.Tensor):
        first = _half(gate.args[0]) if _is(gate, aten.silu.default) else None
        are_halves = first and first[2] == 0 and _half(linear) == (*first[:2], 1)
        if (
            first
            and are_halves
            and _same_float_dtype(node, first[0])
            and _value(node).is_contiguous()
        ):
            yield fused.swiglu, first[:2], [gate]


def _rotary(node: Node) -> Iterator[Match]:
    for cos_term, sin_term in _operands(node, aten.add.Tensor):
        for joined, sin in _operands(sin_term, aten.mul.Tensor):
            if not _is(joined, aten.cat.default) or len(joined.args[0]) != 2:
                continue
            (negated, first), last = joined.args[0], _value(node).ndim - 1
            for x, cos in _operands(cos_term, aten.mul.Tensor):
                if (
                    _is(negated, aten.neg.default)
                    and (_half(first), _half(negated.args[0])) == ((x, last, 0), (x, last, 1))
                    and joined.args[1:] in ((-1,), (last,))
                    and _same_float_dtype(node, x, cos, sin)
                    and _same(_value(node).shape, _value(x).shape)
                    and _same(_value(cos).shape, _value(sin).shape)
                    and _same(_value(cos).shape[-1:], _value(x).shape[-1:])
                    and (order := list(_value(node).dim_order()))[-1] == last >= 2
                ):
                    yield fused.rotary, (x, cos, sin, order), [cos_term, sin_term, joined, negated]


def _matmul_with_bias(node: Node) -> Iterator[Match]:
    for matmul, bias in _operands(node, aten.add.Tensor):
        if (
            _is(matmul, aten.mm.default)
            and _same_float_dtype(matmul, bias)
            and _same(_value(bias).shape, _value(matmul).shape[1:])
        ):
            yield aten.addmm.default, (bias, *matmul.args), [matmul]


def _bias_with_relu(node: Node) -> Iterator[Match]:
    if _is(node, aten.relu.default) and _is(total := node.args[0], aten.add.Tensor):
        assert isinstance(total, Node)
        if _same_float_dtype(*total.args) and _value(node).is_contiguous():
            yield aten._add_relu.Tensor, total.args, [total]


def _fuse_residual_add(norm: Node) -> None:
    total, gamma, epsilon = norm.args
    if (
        not isinstance(total, Node)
        or not _is(total, aten.add.Tensor)
        or not _same_float_dtype(*total.args)
    ):
        return
    if not all(_same(_value(term).shape, _value(total).shape) for term in total.args):
        return
    if not _value(total).is_contiguous() or any(user < norm for user in total.users):
        return
    graph = norm.graph
    with graph.inserting_before(norm):
        both = graph.call_function(fused.add_rms_norm, (*total.args, gamma, epsilon))
        both.meta = norm.meta | {"val": (_value(norm), _value(total))}
        for index, old in enumerate((norm, total)):
            new = graph.call_function(operator.getitem, (both, index))
            old.replace_all_uses_with(new, propagate_meta=True)


def _can_fuse(node: Node, inner: list[Node]) -> bool:
    """Return whether the inner nodes are in the node's scopes and have no other users.

    A value with another user, such as the backward pass, would be computed twice.
    """
    return all(
        scopes_of(part) == scopes_of(node) and part.users.keys() <= {node, *inner} for part in inner
    )


def pass_scalars_by_value(graph: Graph) -> None:
    """Replace copies of 0-d CPU tensors to the NPU by fills, which can be captured."""
    for node in graph.find_nodes(op="call_function", target=aten._to_copy.default):
        source, copy = _value(node.args[0]), _value(node)
        if source.is_cpu and source.ndim == 0 and copy.device.type == "npu":
            node.target, node.kwargs = fused.uploaded, {}
            node.args = (node.args[0], copy.dtype, copy.device)


def follow_storage_offsets(nodes: Iterable[Node]) -> None:
    """Make these views follow their input's storage offset, on which Dynamo does not guard."""
    for node in nodes:
        if node.target is aten.as_strided.default and len(node.args) == 4:
            traced = _value(node.args[0]).storage_offset()
            if isinstance(traced, int):
                node.target, node.args = fused.shifted_as_strided, (*node.args, traced)


def fuse(graph: Graph) -> None:
    """Replace each recognized formula in the graph by its fused operator."""
    for node in list(graph.nodes):
        for find in (_rms_norm, _swiglu, _rotary, _matmul_with_bias, _bias_with_relu):
            found = next((found for found in find(node) if _can_fuse(node, found[2])), None)
            if found:
                node.target, node.args, node.kwargs = *found[:2], {}
    graph.eliminate_dead_code()
    for node in list(graph.nodes):
        if node.target is fused.rms_norm:
            _fuse_residual_add(node)
    graph.eliminate_dead_code()
