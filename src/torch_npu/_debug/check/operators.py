"""An operator call and its operands, as csrc/python/observer.cpp describes them."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

from torch_npu._debug.check.wheel.features import Workaround
from torch_npu._debug.sites import Origin, Site

# A Triton kernel's call is named with this prefix. In place of an overload it has its `roles`.
TRITON_KERNEL = "Triton kernel "


class Operand(NamedTuple):
    """The metadata of an NPU tensor. Holding the tensor itself would keep its memory alive."""

    position: int
    dtype: str
    itemsize: int
    sizes: list[int]
    strides: list[int]
    offset: int
    address: int
    device: int
    stream: int

    @property
    def nbytes(self) -> int:
        extents = (n for n, step in zip(self.sizes, self.strides, strict=True) if step or not n)
        return self.itemsize * math.prod(extents)


@dataclass(slots=True)
class Call:
    """One running operator. `outer` is the operator that called it, if any."""

    name: str
    overload: str
    operands: list[Operand]
    origin: Origin
    outer: "Call | None"
    fell_back: bool = False
    # Its sequence number in the race checker. It is set if the checker covers all that the call
    # reads and writes.
    number: int | None = None
    has_checked_inner_call: bool = False
    # The call, this one or an outer one, for which the vendor's wheel is judged as a whole.
    leaf: "Call | None" = None
    signatures: tuple[Any, ...] = ()
    workarounds: tuple[Workaround, ...] = ()

    @property
    def site(self) -> Site:
        return self.origin.site

    def chain(self) -> list["Call"]:
        """Return this call and the calls that enclose it, from the innermost to the outermost."""
        return [self, *self.outer.chain()] if self.outer else [self]


@cache
def find_operator(name: str, overload: str) -> Any:
    namespace, _, base = name.partition("::")
    return getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")


def full_name(name: str, overload: str) -> str:
    return f"{name}.{overload}" if overload else name
