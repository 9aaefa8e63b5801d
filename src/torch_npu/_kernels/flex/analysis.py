"""Proves from the traced graph of a mask_mod or a score_mod that it has a simple form.

The graph is Dynamo's or one of ATen operators. An operation that is not listed here ends the proof,
and the caller then evaluates the function instead.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch._ops import OpOverload
from torch.fx import GraphModule, Node

_UNBOUNDED = 1 << 40
_LARGEST_OFFSET = 1 << 30  # Beyond this, 32-bit index arithmetic might wrap around.
_SYNONYMS = {
    "__and__": "and_",
    "bitwise_and": "and_",
    "logical_and": "and_",
    "__or__": "or_",
    "bitwise_or": "or_",
    "logical_or": "or_",
    "bitwise_not": "invert",
    "logical_not": "invert",
    "truediv": "div",
}


class Band(NamedTuple):
    """The mask `lowest <= key - query <= highest`."""

    lowest: int
    highest: int

    @property
    def is_empty(self) -> bool:
        return self.lowest > self.highest


EVERYTHING = Band(-_UNBOUNDED, _UNBOUNDED)
_NOTHING = Band(_UNBOUNDED, -_UNBOUNDED)


class _Index(NamedTuple):
    """An integer that is linear in the positions of the query and the key."""

    per_query: int
    per_key: int
    offset: int


class _Absolute(NamedTuple):
    operand: _Index


def _operation(node: Node) -> str:
    """Return the same name for an operation's Python operator, method, function and overloads."""
    target: Any = node.target
    name = ""
    if node.op == "call_method":
        name = target
    elif isinstance(target, OpOverload):
        name = target.overloadpacket.__name__ if target.namespace == "aten" else ""
    elif node.op == "call_function" and target.__module__ in ("_operator", "builtins", "torch"):
        name = target.__name__
    return _SYNONYMS.get(name, name)


def _constant(value: Any) -> _Index | None:
    is_small = type(value) is int and abs(value) < _LARGEST_OFFSET
    return _Index(0, 0, value) if is_small else None


def _sum(left: _Index, right: _Index, sign: int) -> _Index | None:
    total = _Index(*(a + sign * b for a, b in zip(left, right, strict=True)))
    is_small = max(abs(total.per_query), abs(total.per_key)) <= 1 and _constant(total.offset)
    return total if is_small else None


def _intersection(left: Band | None, right: Band | None) -> Band | None:
    if left is None or right is None:
        return None
    return Band(max(left.lowest, right.lowest), min(left.highest, right.highest))


def _union(left: Band, right: Band) -> Band | None:
    if left.is_empty or right.is_empty:
        return right if left.is_empty else left
    if max(left.lowest, right.lowest) > min(left.highest, right.highest) + 1:
        return None
    return Band(min(left.lowest, right.lowest), max(left.highest, right.highest))


def _complement(band: Band) -> Band | None:
    below = Band(-_UNBOUNDED, band.lowest - 1)
    return _union(below, Band(band.highest + 1, _UNBOUNDED))


def _at_least(left: Any, right: Any, margin: int) -> Band | None:
    """Return where `left >= right + margin` holds."""
    match left, right:
        case _Index(), _Absolute(operand):
            negated = _Index(*(-term for term in operand))
            return _intersection(_at_least(left, operand, margin), _at_least(left, negated, margin))
        case _Index(), _Index():
            match _sum(left, right, -1):
                case _Index(-1, 1, offset):
                    return Band(margin - offset, _UNBOUNDED)
                case _Index(1, -1, offset):
                    return Band(-_UNBOUNDED, offset - margin)
    return None


def _mask_value(node: Node, operands: list[Any]) -> _Index | _Absolute | Band | None:
    name = _operation(node)
    if str(node.kwargs.get("dtype")) == "torch.bool":
        fill = node.args[1] if name == "full" else {"new_ones": True, "new_zeros": False}.get(name)
        if isinstance(fill, int):
            return EVERYTHING if fill else _NOTHING
    if node.kwargs:
        return None
    match name, *operands:
        case "add" | "sub", _Index() as left, _Index() as right:
            return _sum(left, right, 1 if name == "add" else -1)
        case "rsub", _Index() as right, _Index() as left:
            return _sum(left, right, -1)
        case "neg", _Index() as operand:
            return _sum(_Index(0, 0, 0), operand, -1)
        case "abs", _Index() as operand:
            return _Absolute(operand)
        case ("ge" | "gt", larger, smaller) | ("le" | "lt", smaller, larger):
            return _at_least(larger, smaller, int(name in ("gt", "lt")))
        case "eq", left, right:
            return _intersection(_at_least(left, right, 0), _at_least(right, left, 0))
        case "and_", Band() as left, Band() as right:
            return _intersection(left, right)
        case "or_", Band() as left, Band() as right:
            return _union(left, right)
        case "invert", Band() as operand:
            return _complement(operand)
    return None


def _result(module: GraphModule) -> Any:
    return module.graph.find_nodes(op="output")[0].args[0]


def _operations(module: GraphModule) -> list[Node]:
    return [node for node in module.graph.nodes if node.op.startswith("call_")]


def band_of(mask_mod: Callable[..., Any], buffers: Sequence[Any]) -> Band | None:
    """Return the band that the mask is equal to, given the integers among its captured values."""
    if not isinstance(mask_mod, GraphModule):
        return None
    inputs = [None, None, _Index(1, 0, 0), _Index(0, 1, 0), *map(_constant, buffers)]
    values: dict[Node, Any]
    values = dict(zip(mask_mod.graph.find_nodes(op="placeholder"), inputs, strict=True))
    for node in _operations(mask_mod):
        operands = [values.get(x) if isinstance(x, Node) else _constant(x) for x in node.args]
        values[node] = _mask_value(node, operands)
        if values[node] is None:  # It might modify a value that is known.
            return None
    band = values.get(_result(mask_mod))
    return band if isinstance(band, Band) else None


def reads_head(mask_mod: Callable[..., Any]) -> bool:
    """Return whether the mask may differ between heads."""
    if not isinstance(mask_mod, GraphModule):
        return True
    return bool(mask_mod.graph.find_nodes(op="placeholder")[1].users)


class LinearScore(NamedTuple):
    """A score_mod of the form `factor * score + bias`, whose bias does not depend on the score."""

    factor: float
    has_bias: bool


def _score_value(name: str, operands: list[Any]) -> LinearScore | None:
    """An operand that does not depend on the score is a node or a number."""
    sign = -1 if name == "sub" else 1
    match name, *operands:
        case "add" | "sub", LinearScore() as left, LinearScore() as right:
            return LinearScore(left.factor + sign * right.factor, left.has_bias or right.has_bias)
        case "add" | "sub", LinearScore(factor), _:
            return LinearScore(factor, True)
        case "add" | "sub", _, LinearScore(factor):
            return LinearScore(sign * factor, True)
        case "mul", LinearScore(factor, has_bias), int() | float() as number:
            return LinearScore(factor * number, has_bias)
        case "mul", int() | float() as number, LinearScore(factor, has_bias):
            return LinearScore(factor * number, has_bias)
        case "div", LinearScore(factor, has_bias), int() | float() as number if number:
            return LinearScore(factor / number, has_bias)
    return None


def linear_form(score_mod: Callable[..., Any]) -> LinearScore | None:
    """Return the function's linear form, if it has one with a positive factor."""
    if not isinstance(score_mod, GraphModule):
        return None
    values = {score_mod.graph.find_nodes(op="placeholder")[0]: LinearScore(1, False)}
    for node in _operations(score_mod):
        if any(source in values for source in node.all_input_nodes):
            operands = [values.get(x, x) if isinstance(x, Node) else x for x in node.args]
            value = None if node.kwargs else _score_value(_operation(node), operands)
            if value is None:
                return None
            values[node] = value
    form = values.get(_result(score_mod))
    return form if form and form.factor > 0 else None
