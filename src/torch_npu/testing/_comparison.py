"""The vendor's two ways to compare values. Each method yields a message for every mismatch."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch

from torch_npu.testing.common_utils import is_iterable

_COMPARABLE = (
    "bool",
    "uint8",
    "uint16",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
)


@dataclass
class MostlyClose:
    """The comparison of `assertRtolEqual`, in which a few elements may exceed the tolerance.

    The tolerance is also the fraction of the elements that may exceed it. The comparison passes if
    either the absolute or the relative errors meet that rule.
    """

    tolerance: float
    tolerance16: float
    convert: bool

    def mismatches(self, x: Any, y: Any) -> Iterator[str]:
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            for pair in zip(x, y, strict=False):
                yield from self.mismatches(*pair)
            return
        reference = x if isinstance(x, torch.Tensor) else y
        if isinstance(reference, torch.Tensor):
            x, y = (
                reference.new_tensor(side) if isinstance(side, Sequence) else side
                for side in (x, y)
            )
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            x, y = x.detach().to("cpu", y.dtype if self.convert else x.dtype), y.detach().cpu()
            if x.dtype == y.dtype == torch.bfloat16:  # No element may exceed the tolerance.
                if x.shape != y.shape or not x.allclose(y, self.tolerance16, self.tolerance16):
                    yield f"bfloat16 tensors differ by more than {self.tolerance16}"
                return
            x, y = x.numpy(), y.numpy()
        elif isinstance(x, Number) and isinstance(y, Number):
            x, y = np.array(x), np.array(y)
        yield from self._array_mismatches(x, y)

    def _array_mismatches(self, x: Any, y: Any) -> Iterator[str]:
        if (x.shape, x.dtype) != (y.shape, y.dtype):
            yield f"{x.dtype}{list(x.shape)} is not {y.dtype}{list(y.shape)}"
        elif str(x.dtype) not in _COMPARABLE:
            yield f"{x.dtype} cannot be compared"
        elif x.dtype == bool:
            if (x != y).any():
                yield f"{np.count_nonzero(x != y)} of {x.size} booleans differ"
        elif (np.isnan(x) != np.isnan(y)).any():
            yield "the NaNs are in different places"
        else:
            limit, floor = (
                (self.tolerance16, 6e-8) if x.dtype == np.float16 else (self.tolerance, 1e-9)
            )
            with np.errstate(all="ignore"):  # Errors are computed in the arrays' own dtype.
                errors = np.where(np.isnan(x), 0, abs(y - x))
                relative = errors / (np.maximum(abs(x), abs(y)) + floor)
            misses = min(np.count_nonzero(~(kind <= limit)) for kind in (errors, relative))
            if misses > x.size * limit:
                yield f"{misses} of {x.size} elements differ by more than {limit}"


@dataclass
class Within:
    """The comparison of `assertEqual`, in which no absolute error may exceed the tolerance."""

    tolerance: float
    allow_inf: bool
    exact_dtype: bool

    def mismatches(self, x: Any, y: Any) -> Iterator[str]:
        if isinstance(x, Number | np.bool_) or isinstance(y, Number | np.bool_):
            yield from self._scalar_mismatches(
                *(s.item() if torch.is_tensor(s) else s for s in (x, y))
            )
        elif isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            yield from self._tensor_mismatches(x.detach().cpu(), y.detach().cpu())
        elif isinstance(x, dict) and isinstance(y, dict):
            ordered = isinstance(x, OrderedDict) and isinstance(y, OrderedDict)
            if list(x) != list(y) if ordered else x.keys() != y.keys():
                yield f"the keys {list(x)} are not {list(y)}"
            else:
                yield from self.mismatches(list(x.values()), [y[key] for key in x])
        elif (
            is_iterable(x)
            and is_iterable(y)
            and not _both(x, y, str | bytes)
            and not _both(x, y, set)
        ):
            if len(x) != len(y):
                yield f"the lengths {len(x)} and {len(y)} differ"
            for pair in zip(x, y, strict=False):
                yield from self.mismatches(*pair)
        elif x != y:
            yield f"{x!r} != {y!r}"

    def _scalar_mismatches(self, x: Any, y: Any) -> Iterator[str]:
        if math.inf in (abs(x), abs(y)):
            if not self.allow_inf or x != y:
                yield f"{x} and {y} are not both finite"
        elif x != y and (_both(x, y, bool | np.bool_) or not abs(x - y) <= self.tolerance):
            yield f"{x} and {y} differ by more than {self.tolerance}"

    def _tensor_mismatches(self, x: torch.Tensor, y: torch.Tensor) -> Iterator[str]:
        if (x.shape, x.is_sparse) != (y.shape, y.is_sparse) or (
            self.exact_dtype and x.dtype != y.dtype
        ):
            yield f"{x.type()}{list(x.shape)} is not {y.type()}{list(y.shape)}"
        elif x.is_sparse:
            yield from self.mismatches(
                *((t.indices(), t.values()) for t in (x.coalesce(), y.coalesce()))
            )
        elif x.numel() > 0:
            y = y.to(torch.float32 if x.dtype in (torch.float16, torch.bfloat16) else x.dtype)
            x, y = (side.to(torch.promote_types(y.dtype, torch.int64)) for side in (x, y))
            agreed = (x.isnan() & y.isnan()) | (x.isinf() & (x == y) & self.allow_inf)
            worst = (x - y).abs().masked_fill(agreed, 0).max().item()
            if not worst <= self.tolerance:
                yield f"the tensors differ by {worst}, which is more than {self.tolerance}"


def _both(x: Any, y: Any, kind: Any) -> bool:
    return isinstance(x, kind) and isinstance(y, kind)
