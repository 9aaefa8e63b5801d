"""Compares the arguments of the aclnn calls that two adapters make in the same step.

The adapters may take different routes to a result, so only calls of the same entry are compared.
An in-place entry counts as the plain one, and so do an entry's versions, such as V2 and V3.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from vendor_check.journal import Call


class Difference(NamedTuple):
    """`subject` is an entry or a program. docs/vendor-check.md lists the kinds."""

    subject: str
    parameter: str  # This is empty if the kind concerns the whole call or program.
    kind: str


# Addresses, workspace sizes, generator states and communicators' names may differ.
_INCIDENTAL = re.compile(r"executor|workspaceSize|seed\w*|offset(Tensor)?|group(Ep|Tp)?")

# These entries copy, convert or initialize operands, and so are no part of a route.
_PREPARATIONS = {"Copy", "Cast", "Zero", "One", "FillScalar"}

# Composed operators are made of these. On different routes, two calls of one need not be related.
_BUILDING_BLOCKS = re.compile(
    r"(Add|Sub|Rsub|Mul|Div|DivMod|FloorDivide)s?|(Eq|Ne|Lt|Le|Gt|Ge)(Scalar|Tensor)"
    r"|(Pow|Logical|Bitwise|Remainder|Fmod|Clamp|MaskedFill)\w*|SWhere|Maximum|Minimum|Abs|Neg"
    r"|Exp|Log|Log1p|Sqrt|Rsqrt|Reciprocal|Sign|Floor|Sigmoid|ReduceSum|Mean|Any|All|Amax|Amin"
    r"|Arange|Cat|Mm|BatchMatMul|Matmul|Tril|Triu|Index|IndexPutImpl|Gather|Uniform|Normal"
)

# Each of these dtypes is wider than those before it, or of a higher category.
_WIDENING = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def stem(entry: str) -> str:
    return re.sub(r"^Inplace|V\d$", "", entry)


def _parameters(call: Call) -> dict[str, Any]:
    named = {re.sub(r"(Optional|Ref)$", "", name): v for name, v in call["arguments"].items()}
    # A negative dimension and the same one counted from the front are equal.
    tensors = (value for value in named.values() if isinstance(value, dict) and "shape" in value)
    rank = max(len(next(tensors, {"shape": []})["shape"]), 1)
    for name in named.keys() & {"dim", "dims"}:
        dims = named[name]
        if isinstance(dims, list):
            named[name] = sorted(dim % rank for dim in dims)
        elif isinstance(dims, int) and -rank <= dims < 0:
            named[name] = dims + rank
    return {
        name: value
        for name, value in named.items()
        # A quantized entry's `offset` is a floating-point operand, unlike a generator's.
        if not _INCIDENTAL.fullmatch(name) or (name == "offset" and "Quant" in call["entry"])
    }


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value['dtype']} {value.get('shape', value.get('value'))}"
    if isinstance(value, list):
        return f"[{', '.join(map(_show, value))}]"
    return "null" if value is None else repr(value)


def _compare_tensors(
    vendor: dict[str, Any], ours: dict[str, Any]
) -> Iterator[tuple[str, Any, Any]]:
    if vendor["shape"] != ours["shape"]:
        yield "shape", vendor["shape"], ours["shape"]
    elif 0 not in ours["shape"]:
        strides = zip(ours["shape"], vendor["strides"], ours["strides"], strict=True)
        if any(size > 1 and first != second for size, first, second in strides):
            yield "strides", vendor["strides"], ours["strides"]
    # A plain format follows the rank, whose difference is already reported as one of shape.
    if vendor["format"] != ours["format"] and len(vendor["shape"]) == len(ours["shape"]):
        yield "format", vendor["format"], ours["format"]


def _is_wider(dtype: str, other: str) -> bool:
    first, second = (name.replace("bfloat16", "float16") for name in (dtype, other))
    return {first, second} <= set(_WIDENING) and _WIDENING.index(first) > _WIDENING.index(second)


def _compare_values(vendor: Any, ours: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the kind of each difference, and what the two adapters pass."""
    if (vendor is None) != (ours is None):
        yield "null", vendor, ours
    elif isinstance(vendor, dict) and isinstance(ours, dict) and vendor.keys() == ours.keys():
        if vendor["dtype"] != ours["dtype"]:
            kind = (
                "wider"
                if "shape" in ours and _is_wider(ours["dtype"], vendor["dtype"])
                else "dtype"
            )
            yield kind, vendor["dtype"], ours["dtype"]
        if "shape" in vendor:
            yield from _compare_tensors(vendor, ours)
        elif vendor["value"] != ours["value"]:
            yield "value", vendor["value"], ours["value"]
    elif isinstance(vendor, list) and isinstance(ours, list) and len(vendor) == len(ours):
        if any(isinstance(item, dict) for item in vendor):
            for pair in zip(vendor, ours, strict=True):
                yield from _compare_values(*pair)
        elif vendor != ours:
            yield "value", vendor, ours
    elif vendor != ours:
        yield "value", vendor, ours


def compare_calls(vendor: Call, ours: Call) -> Iterator[tuple[Difference, str]]:
    """Yield each difference in the arguments, with a description."""
    theirs, own = _parameters(vendor), _parameters(ours)
    for name in filter(theirs.__contains__, own):
        for kind, first, second in _compare_values(theirs[name], own[name]):
            description = f"{_show(first)} in the vendor's, {_show(second)} in ours"
            yield Difference(stem(ours["entry"]), name, kind), description


def _route(calls: list[Call]) -> list[str]:
    return [stem(call["entry"]) for call in calls]


def _pair_pass(vendor: list[Call], ours: list[Call]) -> Iterator[tuple[Call, Call]]:
    if _route(vendor) != _route(ours) or not set(_route(ours)) <= _PREPARATIONS:
        vendor, ours = (
            [call for call in calls if stem(call["entry"]) not in _PREPARATIONS]
            for calls in (vendor, ours)
        )
    same_route = _route(vendor) == _route(ours)
    for entry in dict.fromkeys(_route(ours)):
        theirs, own = ([c for c in calls if stem(c["entry"]) == entry] for calls in (vendor, ours))
        if same_route or (len(theirs) == len(own) and not _BUILDING_BLOCKS.fullmatch(entry)):
            yield from zip(theirs, own, strict=True)


def pair_calls(vendor: list[Call], ours: list[Call]) -> Iterator[tuple[Call, Call]]:
    """Yield the calls that do the same work. Refused calls are left out."""
    for backward in (False, True):
        yield from _pair_pass(
            [call for call in vendor if call["backward"] == backward and call["status"] == 0],
            [call for call in ours if call["backward"] == backward and call["status"] == 0],
        )
