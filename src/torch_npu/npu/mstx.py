"""Marks and ranges in a profile. With a stream, they also show when the device reached them.

As in the vendor's version, an invalid argument warns and marks nothing, so that a label cannot end
a job.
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
        self.by_domain: defaultdict[str, list[_C.Range]] = defaultdict(list)


_pushed = _Stacks()
_started: dict[tuple[int, str], "_C.Range"] = {}
_range_ids = itertools.count(1)


def _begin(message: str, stream: torch.Stream | None, domain: str) -> "_C.Range | None":
    if not isinstance(message, str) or not message:
        problem = f"the message must be text that is not empty, not {message!r}"
    elif not isinstance(domain, str) or not domain:
        problem = f"the domain must be text that is not empty, not {domain!r}"
    elif stream is None or (isinstance(stream, torch.Stream) and stream.device.type == "npu"):
        return _C.begin_range(message, domain, stream)
    else:
        problem = f"the stream must be a torch.npu.Stream or None, not {stream!r}"
    warnings.warn(f"mstx marks nothing here: {problem}.", stacklevel=3)
    return None


class annotate:
    """A context or decorator that marks a range around a block, or around each call of a function.

    Args:
        message: The range's name. For a function, the default is the function's name.
        stream: If given, the range is also timed on this stream.
        domain: A name for grouping and filtering ranges.

    Example:
        >>> with torch.npu.mstx.annotate("forward", torch.npu.current_stream()):
        ...     y = torch.ones(4, device="npu").exp()
    """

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
    """Marks and ranges for the profiler. This is the counterpart of `torch.cuda.nvtx`."""

    @staticmethod
    def mark(message: str, stream: torch.Stream | None = None, domain: str = "default") -> None:
        """Mark an instant.

        Args:
            message: The mark's name.
            stream: If given, the mark also shows when this stream reached it.
            domain: A name for grouping and filtering marks.
        """
        if begun := _begin(message, stream, domain):
            begun.end()

    @staticmethod
    def range_start(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> int:
        """Start a range, which any thread may end with `range_end`.

        Args:
            message: The range's name.
            stream: If given, the range is also timed on this stream.
            domain: A name for grouping and filtering ranges.

        Returns:
            The range's id, or 0 if an argument is invalid.
        """
        begun = _begin(message, stream, domain)
        if begun is None:
            return 0
        range_id = next(_range_ids)
        _started[range_id, domain] = begun
        return range_id

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        """End a range that `range_start` started.

        Args:
            range_id: The range's id. 0 is ignored.
            domain: The domain in which it was started.
        """
        if begun := _started.pop((range_id, domain), None):
            begun.end()
        elif range_id != 0:
            warnings.warn(f"mstx has no open range {range_id!r} in {domain!r}.", stacklevel=2)

    @staticmethod
    def range_push(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> int:
        """Start a nested range, which this thread ends with `range_pop`.

        Args:
            message: The range's name.
            stream: If given, the range is also timed on this stream.
            domain: A name for grouping ranges. Each domain has its own stack.

        Returns:
            The range's zero-based depth, or -1 if an argument is invalid.
        """
        begun = _begin(message, stream, domain)
        if begun is None:
            return -1
        _pushed.by_domain[domain].append(begun)
        return len(_pushed.by_domain[domain]) - 1

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """End the innermost range that this thread has pushed.

        Args:
            domain: The domain whose stack is popped.

        Returns:
            The zero-based depth of the range that ended, or -1 if none was open.
        """
        stack = _pushed.by_domain.get(domain)
        if not stack:
            return -1
        stack.pop().end()
        return len(stack)

    @staticmethod
    def mstx_range(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> "annotate":
        """Return a decorator that marks a range around each call. This is `annotate`'s alias."""
        return annotate(message, stream, domain)

    annotate = annotate


# Importing this module can rebind `torch_npu.npu.mstx` from the class to the module, so the module
# offers the same functions.
mark, mstx_range = mstx.mark, mstx.mstx_range
range_start, range_end = mstx.range_start, mstx.range_end
range_push, range_pop = mstx.range_push, mstx.range_pop
