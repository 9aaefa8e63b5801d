"""Describes where an exception or a warning comes from, by means of its stack."""

import linecache
import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any, NamedTuple

from torch_npu_tools.user_code import is_user_code

_NOT_LIBRARIES = {"torch", "torch_npu", "torch_npu_tools", "", *sys.stdlib_module_names}


class StackOrigin(NamedTuple):
    """The user's innermost line, with what the report calls its `library` and `module`."""

    file: str = ""
    line: int = 0
    library: tuple[str, int, str] | None = None  # A file, a line and a function.
    module: str = ""

    def fields(self) -> dict[str, Any]:
        """Return the fields of a finding."""
        library = self.library and _location(*self.library[:2]) | {"function": self.library[2]}
        return _location(self.file, self.line) | {"library": library, "module": self.module}


def _location(file: str, line: int) -> dict[str, Any]:
    source = linecache.getline(file, line).strip()
    return {"file": file and os.path.abspath(file), "line": line, "source": source}


def _module(frames: Iterable[FrameType]) -> str:
    calls = (frame for frame in frames if frame.f_code.co_name == "_wrapped_call_impl")
    modules = [frame.f_locals["self"] for frame in calls if "self" in frame.f_locals]
    if not modules:
        return ""
    inner, outer = modules[0], modules[-1]
    path = next((name for name, member in outer.named_modules() if member is inner), "")
    return f"{path} ({type(inner).__name__})" if path else type(inner).__name__


def of_stack(stack: list[tuple[FrameType, int]]) -> StackOrigin:
    """Return the origin for frames with their line numbers, given from the innermost."""
    library = None
    for frame, line in stack:
        file = frame.f_code.co_filename
        if is_user_code(file):
            return StackOrigin(file, line, library, _module(frame for frame, _ in stack))
        package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        if library is None and package not in _NOT_LIBRARIES and not file.startswith("<"):
            library = file, line, frame.f_code.co_name
    return StackOrigin(library=library)
