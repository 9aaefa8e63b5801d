"""Stands in for Inductor's `triton_helpers` and for `libdevice` in the generated kernels.

Inductor's own maximum is a reduction with a custom function, which crashes Huawei's compiler.
"""

# mypy: allow-untyped-decorators

from importlib import import_module
from importlib.util import find_spec

import triton
import triton.language as tl

# triton-ascend has moved its library once, and leaves the generic one without definitions.
_LIBRARIES = ("triton.language.extra.cann", "triton.language.extra.ascend")
_library = import_module(f"{next(filter(find_spec, _LIBRARIES), 'torch_npu._triton')}.libdevice")

atan, isinf, isnan = _library.atan, _library.isinf, _library.isnan
log1p, pow, tan, tanh = _library.log1p, _library.pow, _library.tan, _library.tanh
ceil, erf, exp, exp2 = tl.ceil, tl.erf, tl.exp, tl.exp2
floor, log, log2, rsqrt = tl.floor, tl.log, tl.log2, tl.rsqrt


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, tl.PropagateNan.ALL)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b, tl.PropagateNan.ALL)


@triton.jit
def max2(a: tl.tensor, dim: tl.constexpr) -> tl.tensor:
    return tl.reduce(a, dim, maximum)


@triton.jit
def min2(a: tl.tensor, dim: tl.constexpr) -> tl.tensor:
    return tl.reduce(a, dim, minimum)


@triton.jit
def any(a: tl.tensor, dim: tl.constexpr) -> tl.tensor:
    return tl.max(a.to(tl.float32), dim) != 0


@triton.jit
def remainder_integer(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return (a % b + b) % b


@triton.jit
def div_floor_integer(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return (a - remainder_integer(a, b)) // b
