"""Marks and ranges in a profile. With a stream, they also show when the device reached them.

A bad argument warns and marks nothing, as the vendor's does: a label must not end a job.
"""

import functools
import itertools
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from torch_npu import _C

__all__ = ["annotate", "mstx"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.of_domain: defaultdict[str, list[_C.Range]] = defaultdict(list)


_pushed = _Stacks()
_started: dict[tuple[int, str], "_C.Range"] = {}
_range_ids = itertools.count(1)


def _begin(message: str, stream: torch.Stream | None, domain: str) -> "_C.Range | None":
    if not isinstance(message, str) or not message:
        fault = f"the message must be text that is not empty, not {message!r}"
    elif not isinstance(domain, str) or not domain:
        fault = f"the domain must be text that is not empty, not {domain!r}"
    elif stream is None or (isinstance(stream, torch.Stream) and stream.device.type == "npu"):
        return _C.begin_range(message, domain, stream)
    else:
        fault = f"the stream must be a torch.npu.Stream or None, not {stream!r}"
    warnings.warn(f"mstx marks nothing here: {fault}.", stacklevel=3)
    return None


class annotate:
    """A range around a block, or around each call of a function, whose name is the default."""

    def __init__(
        self, message: str = "", stream: torch.Stream | None = None, domain: str = "default"
    ) -> None:
        self.message, self.stream, self.domain = message, stream, domain
        self._range_ids: list[int] = []

    def __enter__(self) -> "annotate":
        self._range_ids.append(mstx.range_start(self.message, self.stream, self.domain))
        return self

    def __exit__(self, *exception: Any) -> None:
        mstx.range_end(self._range_ids.pop(), self.domain)

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        message = self.message or function.__name__

        @functools.wraps(function)
        def annotated(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with annotate(message, self.stream, self.domain):
                return function(*args, **kwargs)

        return annotated


class mstx:
    @staticmethod
    def mark(message: str, stream: torch.Stream | None = None, domain: str = "default") -> None:
        if begun := _begin(message, stream, domain):
            begun.end()

    @staticmethod
    def range_start(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> int:
        """The number that ends the range, on any thread; 0 if an argument is bad."""
        begun = _begin(message, stream, domain)
        if begun is None:
            return 0
        range_id = next(_range_ids)
        _started[range_id, domain] = begun
        return range_id

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        if begun := _started.pop((range_id, domain), None):
            begun.end()
        elif range_id != 0:
            warnings.warn(f"mstx has no open range {range_id!r} in {domain!r}.", stacklevel=2)

    @staticmethod
    def range_push(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> int:
        """The new range's depth in this thread and domain, from 0; -1 if an argument is bad."""
        begun = _begin(message, stream, domain)
        if begun is None:
            return -1
        _pushed.of_domain[domain].append(begun)
        return len(_pushed.of_domain[domain]) - 1

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """The depth of the range that ends; -1 if there is none."""
        stack = _pushed.of_domain.get(domain)
        if not stack:
            return -1
        stack.pop().end()
        return len(stack)

    @staticmethod
    def mstx_range(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> "annotate":
        return annotate(message, stream, domain)

    annotate = annotate


# An import of this module can rebind torch_npu.npu.mstx to it, so it answers to the same names.
mark, mstx_range = mstx.mark, mstx.mstx_range
range_start, range_end = mstx.range_start, mstx.range_end
range_push, range_pop = mstx.range_push, mstx.range_pop
