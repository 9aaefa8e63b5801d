"""Finds the line of the user's program that led to a call, skipping the frames of libraries."""

import sys
import sysconfig
import threading
import weakref
from bisect import bisect_right
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch
from torch.nn import Module

from torch_npu import _C
from torch_npu._debug.graph_sources import source_of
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


class LibraryFrame(NamedTuple):
    file: str
    line: int
    function: str


class Origin(NamedTuple):
    """Where a call comes from."""

    site: Site = Site()
    # The innermost frame of a library other than torch, if the user's line called into one.
    library: LibraryFrame | None = None
    # The name of the innermost module, or weak references to it and to the outermost one.
    modules: str | tuple["weakref.ref[Module]", "weakref.ref[Module]"] = ""

    def module(self) -> str:
        """Return the innermost module's path and class, such as "layers.0.mlp (LlamaMLP)"."""
        if isinstance(self.modules, str):
            return self.modules
        inner, outer = (reference() for reference in self.modules)
        if inner is None or isinstance(inner, torch.fx.GraphModule):  # A compiler made that one.
            return ""
        members = () if outer is None else outer.named_modules()
        path = next((name for name, member in members if member is inner), "")
        return f"{path} ({type(inner).__name__})" if path else type(inner).__name__


_USER, _LIBRARY, _GRAPH, _PLUMBING = range(4)
_CALL_OF_A_MODULE = Module._wrapped_call_impl.__code__


@cache
def _role(file: str) -> int:
    if is_user_code(file):
        return _USER
    if file.startswith("<"):
        return _GRAPH if file.startswith("<eval_with_key") else _PLUMBING
    ours = str(Path(__file__).parents[1])
    is_plumbing = any(Path(file).is_relative_to(home) for home in (ours, *torch.__path__))
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and "-packages" not in file
    return _PLUMBING if is_plumbing or is_standard else _LIBRARY


def _traced(frame: FrameType) -> Origin:
    """Return the origin of the line that a compiled graph is running."""
    stack, module = source_of(frame) or ([], "")
    library = None
    for file, line, function in reversed(stack):
        if _role(file) == _USER:
            return Origin(Site(file, line), library, module)
        if _role(file) == _LIBRARY:
            library = library or LibraryFrame(file, line, function)
    return Origin(Site(), library, module)


def origin_of(frame: FrameType | None) -> tuple[Origin, FrameType | None]:
    """Return the origin of a call from this frame, and the innermost frame of user code."""
    user = inner = outer = None
    site, library, name = Origin()
    while frame is not None:
        code = frame.f_code
        if code is _CALL_OF_A_MODULE:
            inner, outer = inner or frame, frame
        elif user is None:
            role = _role(code.co_filename)
            if role == _USER:
                user = frame
                site = site if site.file else Site(code.co_filename, frame.f_lineno)
            elif role == _LIBRARY and not site.file:
                library = library or LibraryFrame(code.co_filename, frame.f_lineno, code.co_name)
            elif role == _GRAPH and not site.file:
                site, traced_library, name = _traced(frame)
                library = library or traced_library
        frame = frame.f_back
    if name or inner is None or outer is None:
        return Origin(site, library, name), user
    modules = weakref.ref(inner.f_locals["self"]), weakref.ref(outer.f_locals["self"])
    return Origin(site, library, modules), user


class SiteFinder:
    """Finds an operator's origin. A backward operator gets that of its forward operator."""

    _MAX_NODES = 1 << 17

    def __init__(self) -> None:
        self._sequence_numbers: list[int] = []
        self._origins: list[Origin] = []

    def find(self) -> tuple[Origin, FrameType | None]:
        """Return the origin of the current call, and the innermost frame of user code."""
        origin, frame = origin_of(sys._getframe())
        # Each thread numbers its autograd nodes separately, so only one thread can be followed.
        if threading.current_thread() is threading.main_thread():
            self._note(torch.autograd._get_sequence_nr(), origin)
        elif not origin.site.file and (node := torch._C._current_autograd_node()):
            index = bisect_right(self._sequence_numbers, node._sequence_nr())
            origin = self._origins[index - 1] if index else origin
        return origin, frame

    def _note(self, next_node: int, origin: Origin) -> None:
        if self._sequence_numbers and self._sequence_numbers[-1] == next_node:
            self._origins[-1] = origin
            return
        if len(self._sequence_numbers) == 2 * self._MAX_NODES:
            del self._sequence_numbers[: self._MAX_NODES], self._origins[: self._MAX_NODES]
        self._origins.append(origin)
        self._sequence_numbers.append(next_node)


finder = SiteFinder()


def track_launches() -> None:
    """From now on, make an asynchronous fault name the line that queued the failed kernel."""

    def current() -> str:  # A file name may hold bytes that are not UTF-8.
        return str(finder.find()[0].site).encode(errors="backslashreplace").decode()

    def replay(graph: NPUGraph) -> None:
        _C.set_launch_site(current())
        try:
            _C.Graph.replay(graph)
        finally:
            _C.set_launch_site("")

    _C.find_launch_sites(current)
    NPUGraph.replay = replay  # type: ignore[assignment, method-assign]
