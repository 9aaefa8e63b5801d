"""Finds the line of the user's program that led to a call, skipping the frames of libraries."""

import sys
import threading
from bisect import bisect_right
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

import torch

from torch_npu import _C
from torch_npu.npu.graphs import NPUGraph
from torch_npu_tools.user_code import is_user_code


class Site(NamedTuple):
    """A line of source code. An empty `file` means that it is unknown."""

    file: str = ""
    line: int = 0

    @classmethod
    def of(cls, frame: FrameType | None) -> "Site":
        return cls(frame.f_code.co_filename, frame.f_lineno) if frame else cls()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""


def first_user_frame(frames: Iterable[FrameType]) -> FrameType | None:
    return next((frame for frame in frames if is_user_code(frame.f_code.co_filename)), None)


def user_frame() -> FrameType | None:
    """Return the innermost frame of user code, or None on a thread without any, as autograd's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_user_code(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


class SiteFinder:
    """Finds an operator's site. A backward operator gets the site of its forward operator."""

    _MAX_NODES = 1 << 18

    def __init__(self) -> None:
        self._sequence_numbers: list[int] = []
        self._sites: list[Site] = []

    def find(self, frame: FrameType | None) -> Site:
        if frame is None:
            node = torch._C._current_autograd_node()
            index = bisect_right(self._sequence_numbers, node._sequence_nr()) if node else 0
            return self._sites[index - 1] if index else Site()
        found = Site.of(frame)
        # Each thread numbers its autograd nodes separately, so only one thread can be followed.
        if threading.current_thread() is threading.main_thread():
            self._note(torch.autograd._get_sequence_nr(), found)
        return found

    def _note(self, next_node: int, found: Site) -> None:
        if self._sequence_numbers and self._sequence_numbers[-1] == next_node:
            self._sites[-1] = found
            return
        if len(self._sequence_numbers) == 2 * self._MAX_NODES:
            del self._sequence_numbers[: self._MAX_NODES], self._sites[: self._MAX_NODES]
        self._sites.append(found)
        self._sequence_numbers.append(next_node)


def track_launches() -> None:
    """From now on, make an asynchronous fault name the line that queued the failed kernel."""
    finder = SiteFinder()

    def current() -> str:  # A file name may hold bytes that are not UTF-8.
        return str(finder.find(user_frame())).encode(errors="backslashreplace").decode()

    def replay(graph: NPUGraph) -> None:
        _C.set_launch_site(current())
        try:
            _C.Graph.replay(graph)
        finally:
            _C.set_launch_site("")

    _C.find_launch_sites(current)
    NPUGraph.replay = replay  # type: ignore[assignment, method-assign]
