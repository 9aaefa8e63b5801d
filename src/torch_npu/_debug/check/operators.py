"""An operator's call, as csrc/python/observer.cpp describes it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

from torch_npu._debug.sites import Site


class Operand(NamedTuple):
    """A tensor on the device. The observer holds no tensor, which would keep its memory."""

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


@dataclass
class Call:
    name: str
    overload: str
    operands: list[Operand]
    site: Site
    outer: "Call | None"
    fell_back: bool = False
    # Its number in the race checker, which has then seen all that it reads and writes.
    number: int | None = None
    has_checked_part: bool = False

    def chain(self) -> list["Call"]:
        """This call, then those that it is a part of."""
        return [self, *self.outer.chain()] if self.outer else [self]


@cache
def find_operator(name: str, overload: str) -> Any:
    namespace, _, base = name.partition("::")
    return getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
