"""The line of the user's program that led to a call, past torch and the other libraries."""

import os
import site
import sys
import sysconfig
import threading
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

from torch_npu import _C
from torch_npu.npu.graphs import NPUGraph


class Site(NamedTuple):
    file: str = ""
    line: int = 0

    @classmethod
    def of(cls, frame: FrameType | None) -> "Site":
        return cls(frame.f_code.co_filename, frame.f_lineno) if frame else cls()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""


@cache
def _library_folders() -> tuple[str, ...]:
    ours = Path(__file__).parents[2]  # an editable installation lies outside site-packages
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [str(ours / name) for name in ("torch_npu", "torch_npu_autoload", "torchair")]
    return tuple(os.path.join(folder, "") for folder in folders)


@cache
def is_users(file: str) -> bool:
    if file.startswith("<"):
        return file.startswith(("<stdin", "<ipython", "<python-input"))
    return not file.startswith(_library_folders()) and "torchinductor_" not in file


def first_of_user(frames: Iterable[FrameType]) -> FrameType | None:
    return next((frame for frame in frames if is_users(frame.f_code.co_filename)), None)


def user_frame() -> FrameType | None:
    """None on a thread that runs only library code, as autograd's does."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


class SiteFinder:
    """Gives an operator of the backward pass the line of its forward operator."""

    _REMEMBERED = 1 << 18

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._sites: list[Site] = []

    def find(self, frame: FrameType | None) -> Site:
        if frame is None:
            node = torch._C._current_autograd_node()
            index = bisect_right(self._numbers, node._sequence_nr()) if node else 0
            return self._sites[index - 1] if index else Site()
        found = Site.of(frame)
        if threading.current_thread() is threading.main_thread():  # each counts its own nodes
            self._note(torch.autograd._get_sequence_nr(), found)
        return found

    def _note(self, next_node: int, found: Site) -> None:
        if self._numbers and self._numbers[-1] == next_node:
            self._sites[-1] = found
            return
        if len(self._numbers) == 2 * self._REMEMBERED:
            del self._numbers[: self._REMEMBERED], self._sites[: self._REMEMBERED]
        self._sites.append(found)
        self._numbers.append(next_node)


def track_launches() -> None:
    """From now on an asynchronous fault names the line that queued it."""
    finder = SiteFinder()

    def current() -> str:  # a file's name may hold bytes that are not UTF-8
        return str(finder.find(user_frame())).encode(errors="backslashreplace").decode()

    def replay(graph: NPUGraph) -> None:
        _C.set_launch_site(current())
        try:
            _C.Graph.replay(graph)
        finally:
            _C.set_launch_site("")

    _C.find_launch_sites(current)
    NPUGraph.replay = replay  # type: ignore[assignment, method-assign]
