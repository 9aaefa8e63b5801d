"""A canonical view of a node, whether Dynamo or AOTAutograd traced it.

`x * y`, `x.mul(y)`, `torch.multiply(x, other=y)` and `aten.mul.Tensor(x, y)` are all "mul" of the
same two operands. Casts and slices are recognized by their fake tensors, and not by their
arguments. Those tensors also show what autocast has done.
"""

from functools import lru_cache
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses import FakeTensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import (
    guard_or_false,
    has_free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_MODULES = ("_operator", "torch", "torch._C._nn", "torch.functional", "torch.nn.functional")
_SYNONYMS = {
    synonym: name
    for name, synonyms in {
        "cast": "to type type_as float half bfloat16 _to_copy",
        "cat": "concat concatenate",
        "div": "truediv true_divide divide",
        "mul": "multiply",
        "neg": "negative",
        "softmax": "_softmax",
        "split": "chunk split_with_sizes tensor_split",
        "slice": "narrow",
        "sub": "subtract",
        "transpose": "permute",
        "view": "reshape flatten view_as reshape_as _unsafe_view",
    }.items()
    for synonym in synonyms.split()
}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "self": "input"}
# A call with another argument, such as `alpha`, is not recognized. After "...", the other arguments
# only decide the result's dtype or shape.
_PARAMETERS = {
    **dict.fromkeys(("add", "sub", "mul", "div", "mm"), "input other"),
    **dict.fromkeys(("neg", "relu", "rsqrt", "sigmoid", "sqrt", "square", "tanh"), "input"),
    **dict.fromkeys(("cast", "contiguous", "transpose", "unsqueeze", "view"), "input ..."),
    **dict.fromkeys(("getitem", "slice", "split"), "input ..."),
    **dict.fromkeys(("softmax", "log_softmax"), "input dim ..."),
    **dict.fromkeys(("cat", "stack"), "tensors dim"),
    "cross_entropy": "input target weight size_average ignore_index reduce reduction "
    "label_smoothing",
    "linear": "input weight bias",
    "masked_fill": "input mask value",
    "mean": "input dim keepdim",
    "nll_loss": "input target weight size_average ignore_index reduce reduction",
    "pow": "input exponent",
    "rms_norm": "input normalized_shape weight eps",
    "scaled_dot_product_attention": "query key value attn_mask dropout_p is_causal scale "
    "enable_gqa",
    "silu": "input inplace",
    "where": "condition input other",
}


def value(node: Any) -> Any:
    """Return the fake value of a node. Any other argument is its own value."""
    return node.meta.get("val", node.meta.get("example_value")) if isinstance(node, Node) else node


def is_before_autograd(node: Node) -> bool:
    return "val" not in node.meta


def name_of(node: Any) -> str:
    """Return the canonical name of the PyTorch operator that the node calls, or ""."""
    if not isinstance(node, Node) or node.op not in ("call_function", "call_method"):
        return ""
    return _name_of_target(node.target)


@lru_cache(maxsize=1024)
def _name_of_target(target: Any) -> str:
    if isinstance(target, OpOverload | OpOverloadPacket):
        namespace, name = str(target).split(".")[:2]
        name = name if namespace == "aten" else ""
    elif isinstance(target, str):
        name = target
    else:
        name = target.__name__ if getattr(target, "__module__", "") in _MODULES else ""
    return _SYNONYMS.get(name, name)


def operands(node: Any, name: str) -> list[Any]:
    """Return the arguments of a call of this operator, with None for those that it leaves out.

    The list is empty if the node is anything else, or if it writes to a tensor.
    """
    if name_of(node) != name:
        return []
    parameters = _PARAMETERS[name].removesuffix(" ...").split()
    given = dict(zip(parameters, node.args, strict=False))
    given |= {_KEYWORDS.get(keyword, keyword): x for keyword, x in node.kwargs.items()}
    has_others = len(node.args) > len(parameters) or not given.keys() <= set(parameters)
    if (has_others and "..." not in _PARAMETERS[name]) or given.get("inplace") or "out" in given:
        return []
    if name == "where" and node.op == "call_method":  # The tensor comes before the condition.
        return []
    return [given.get(parameter) for parameter in parameters]


def operand(node: Any, name: str) -> Any:
    """Return the first argument of a call of this operator, or None."""
    return next(iter(operands(node, name)), None)


def commuted(node: Any, name: str) -> list[list[Any]]:
    """Return the operands of a commutative operator in both orders, if the node calls it."""
    both = operands(node, name)
    return [both, both[::-1]] if both else []


def is_number(argument: Any) -> bool:
    return type(argument) in (int, float)


def is_scalar(node: Node) -> bool:
    """Return whether the node computes a Python number or a shape."""
    return isinstance(value(node), torch.SymInt | torch.SymFloat | int | float | torch.Size)


def is_pure(node: Node) -> bool:
    """Return whether the node is known to change no tensor, and no mode such as autocast."""
    if isinstance(node.target, OpOverload):
        return not node.is_impure() or "assert" in node.target.name()
    name = name_of(node)
    if name in _PARAMETERS:
        return bool(operands(node, name))
    return node.op in ("placeholder", "get_attr") or (bool(name) and is_scalar(node))


def same(first: Any, second: Any) -> bool:
    """Return whether two sizes or shapes are equal in every call."""
    return statically_known_true(sym_eq(first, second))


def is_on_npu(node: Any, *dtypes: torch.dtype) -> bool:
    """Return whether this is a dense NPU tensor of one of the dtypes, and not of a subclass."""
    tensor = value(node)
    return (
        type(tensor) is FakeTensor
        and tensor.device.type == "npu"
        and tensor.layout == torch.strided
        and tensor.dtype in dtypes
    )


def are_floats(*nodes: Any) -> bool:
    """Return whether all are NPU tensors that the fused operators could take."""
    return all(is_on_npu(node, *_FLOATS) and value(node).ndim > 0 for node in nodes)


def are_alike(*nodes: Any) -> bool:
    """Return whether all are such tensors, and have the same dtype."""
    return are_floats(*nodes) and len({value(node).dtype for node in nodes}) == 1


def is_last(dim: Any, node: Node) -> bool:
    """Return whether `dim` names the tensor's last dimension, and no other."""
    dims = list(dim) if isinstance(dim, list | tuple) else [dim]
    return dims in ([-1], [value(node).ndim - 1])


def uncast(node: Any, *dtypes: torch.dtype) -> Any:
    """Look through the casts that lose nothing, and through those to the given dtypes."""
    while are_floats(node, source := operand(node, "cast")):
        old, new = value(source), value(node)
        if old.device != new.device or new.dtype not in (torch.float32, old.dtype, *dtypes):
            break
        if new.dtype == old.dtype and new.untyped_storage() is not old.untyped_storage():
            break  # The program has asked for a copy, perhaps to modify the source afterwards.
        node = source
    return node


def half(node: Any) -> tuple[Node, int, int, int] | None:
    """If the node is half of a tensor, return that tensor, the dimension, the step and which half.

    A step of 2 means the even or the odd elements.
    """
    source = operand(node, "getitem") or operand(node, "slice")
    source = operand(source, "split") or source
    if not are_floats(node, source):
        return None
    part, whole = value(node), value(source)
    if (
        part.ndim != whole.ndim
        or part.untyped_storage() is not whole.untyped_storage()
        or has_free_unbacked_symbols(part)
    ):
        return None
    dims = [dim for dim in range(whole.ndim) if not same(part.shape[dim], whole.shape[dim])]
    if len(dims) != 1 or same(stride := whole.stride(dim := dims[0]), 0):
        return None
    others = [d for d in range(whole.ndim) if d != dim and not same(whole.shape[d], 1)]
    if not all(same(part.stride(d), whole.stride(d)) for d in others):
        return None
    # That a dynamic size is even needs a guard, which is too late once AOTAutograd has run.
    holds = guard_or_false if is_before_autograd(node) else statically_known_true
    if not holds(2 * part.shape[dim] == whole.shape[dim]):
        return None
    offset = part.storage_offset() - whole.storage_offset()
    for step, distance in ((1, part.shape[dim]), (2, 1)):
        for index in (0, 1):
            if same(part.stride(dim), step * stride) and holds(offset == index * distance * stride):
                return source, dim, step, index
    return None
