"""Reduces a call to the features on which the vendor's wheel may depend, such as `self.dtype`.

Sizes and values are reduced to a few classes, so that what was seen on small tensors carries over.
A signature is what `signature_of` in csrc/python/observer.cpp makes of each argument.
"""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

Features = dict[str, str]

MAX_RANK = 8
_ENUMERATIONS = {
    "MemoryFormat": ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"],
    "Layout": [
        *("strided", "sparse_coo", "sparse_csr", "mkldnn"),
        *("sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"),
    ],
    "ScalarType": [
        *("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"),
        *("complex32", "complex64", "complex128", "bool", "qint8", "quint8", "qint32", "bfloat16"),
    ],
}


class TensorSignature(NamedTuple):
    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...] | str  # A layout without strides has its name here.
    is_on_npu: bool
    requires_grad: bool
    is_conjugate: bool


class Workaround(NamedTuple):
    """One thing that our adapter did because CANN cannot take the call as it is."""

    how: str  # As `kind_name` in csrc/python/observer.cpp names it, or "folded".
    entry: str
    reason: str

    @property
    def is_about_dtype(self) -> bool:
        return self.how in ("widened", "moved as integers") or self.cause != self.entry

    @property
    def cause(self) -> str:
        """Name the cause in a way that does not depend on sizes."""
        dtype = re.search(r"(\w+) is (\w+), but \w+ takes", self.reason)
        return f"{self.entry}({dtype[1]}:{dtype[2]})" if dtype else self.entry


def _is_dense_in_order(sizes: tuple[int, ...], strides: tuple[int, ...], order: list[int]) -> bool:
    expected = 1
    for dim in reversed(order):
        if sizes[dim] > 1 and strides[dim] != expected:
            return False
        expected *= sizes[dim]
    return True


def _layout(tensor: TensorSignature) -> str:
    sizes, strides = tensor.sizes, tensor.strides
    if isinstance(strides, str):
        return strides
    dims = list(range(len(sizes)))
    if 0 in sizes or _is_dense_in_order(sizes, strides, dims):
        return "contiguous"
    if len(dims) in (4, 5) and _is_dense_in_order(sizes, strides, [0, *dims[2:], 1]):
        return "channels_last"
    is_expanded = any(size > 1 and not step for size, step in zip(sizes, strides, strict=True))
    return "expanded" if is_expanded else "strided"


def _tensor_features(tensor: TensorSignature) -> Features:
    rank = len(tensor.sizes)
    return {
        "dtype": tensor.dtype,
        "rank": str(rank) if rank <= MAX_RANK else f">{MAX_RANK}",
        "layout": _layout(tensor),
        "elements": ("0", "1", "many")[min(2, math.prod(tensor.sizes))],
        "device": "npu" if tensor.is_on_npu else "cpu",
        "requires_grad": str(tensor.requires_grad),
        "conjugate": str(tensor.is_conjugate),
    }


def _number_class(value: float) -> str:
    if not math.isfinite(value):
        return str(value)
    if value in (-1, 0, 1, 2):
        return str(int(value))
    return "negative" if value < 0 else "fraction" if value < 1 else "large"


def _common(values: Iterable[str]) -> str:
    first, *others = set(values)
    return "mixed" if others else first


def _list_features(items: tuple[Any, ...]) -> Features:
    features = {"length": str(len(items)) if len(items) < 4 else "many"}
    kinds = {item and item[0] for item in items}
    if "tensor" in kinds:
        each = [_tensor_features(TensorSignature(*item[1:])) for item in items if item]
        features |= {name: _common(one[name] for one in each) for name in each[0]}
    elif kinds and kinds <= {"int", "float", "bool"}:
        values = [item[1] for item in items]
        features |= {"min": _number_class(min(values)), "max": _number_class(max(values))}
    return features


def _argument_features(argument: Any, signature: Any) -> Features:
    if signature is None:
        return {"value": "None"}
    kind, value = signature[:2]
    if kind == "tensor":
        return _tensor_features(TensorSignature(*signature[1:]))
    if kind == "list":
        return _list_features(value)
    if kind == "text":
        return {"value": re.sub(r"\W", "_", value.decode(errors="replace")) or "_"}
    if kind == "device":
        return {"value": "npu" if value else "cpu"}
    declared = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
    if names := _ENUMERATIONS.get(declared):
        return {"value": names[value] if value < len(names) else "other"}
    text = _number_class(value) if kind in ("int", "float") else str(value)
    return {"value": text, "type": kind} if declared == "number" else {"value": text}


def tensors_of(signatures: Iterable[Any]) -> list[TensorSignature]:
    """Return the tensors among the arguments, including those in lists."""
    tensors = []
    for signature in filter(None, signatures):
        if signature[0] == "tensor":
            tensors.append(TensorSignature(*signature[1:]))
        elif signature[0] == "list":
            tensors += tensors_of(signature[1])
    return tensors


def input_features(operator: torch._ops.OpOverload, signatures: tuple[Any, ...]) -> Features:
    """Return the features of the arguments, and of how the tensors among them relate."""
    features = {
        f"{argument.name}.{name}": value
        for argument, signature in zip(operator._schema.arguments, signatures, strict=False)
        for name, value in _argument_features(argument, signature).items()
    }
    tensors = [tensor for tensor in tensors_of(signatures) if tensor.is_on_npu]
    if len(tensors) > 1:
        floats = {tensor.dtype for tensor in tensors if "float" in tensor.dtype}
        for name, values in (
            ("dtypes", {tensor.dtype for tensor in tensors}),
            ("float_dtypes", floats),
            ("ranks", {len(tensor.sizes) for tensor in tensors}),
            ("shapes", {tensor.sizes for tensor in tensors}),
        ):
            features[f"operands.{name}"] = "mixed" if len(values) > 1 else "same"
    if any(isinstance(tensor.strides, str) for tensor in tensors):
        features["operands.layout"] = "sparse"
    if any(0 in tensor.sizes for tensor in tensors):
        features["operands.empty"] = "True"
    return features


def outcome_features(dtype: str, workarounds: Iterable[Workaround]) -> Features:
    """Return the features of what happened under our adapter. `dtype` is its first result's."""
    features = {"result.dtype": dtype or "None"}
    for workaround in workarounds:
        features[f"{workaround.entry}.refuses"] = "True"
    return features
