"""Records which of the user's files are loaded and which functions run, for the source scan."""

import os
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any

from torch_npu._debug.check.journal import Journal
from torch_npu_tools.user_code import is_user_code

_SCRIPTS = ("__main__", "__mp_main__")
_TRANSFER = "torch_npu.contrib.transfer_to_npu"


def _file_of(module: object) -> object:
    # An ordinary look-up of an attribute would make a lazy module load.
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__").get("__file__") if is_module else None


class SourceUse:
    """Writes the journal's section "source".

    A row has `file` and `line` for a line that ran, `file` and `is_script` for a file of the user's
    that was loaded, or `module` for a library that was imported.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._functions: dict[int, CodeType] = {}  # Holding the code keeps its id unique.
        self._modules: set[str] = set()
        self.save()  # Python deletes the main module's `__file__` before the exit handlers run.

    def visit(self, frame: FrameType | None) -> None:
        """Note the user's functions on the stack, the first time that one runs an operator."""
        if frame is None or id(frame.f_code) in self._functions:
            return
        self._functions[id(frame.f_code)] = frame.f_code
        rows: dict[Any, dict[str, Any] | None] = {}
        while frame is not None:
            if is_user_code(file := frame.f_code.co_filename) and frame.f_lineno:
                rows[file, frame.f_lineno] = {"file": os.path.abspath(file), "line": frame.f_lineno}
            frame = frame.f_back
        self._journal.put("source", rows)

    def save(self) -> None:
        """Write the modules that have been imported since the last call."""
        modules = sys.modules.copy()
        rows: dict[Any, dict[str, Any] | None] = {}
        for name in modules.keys() - self._modules:
            file = _file_of(modules[name])
            if isinstance(file, str) and is_user_code(file):
                rows[name] = {"file": os.path.abspath(file), "is_script": name in _SCRIPTS}
            elif file and ("." not in name or name == _TRANSFER):
                rows[name] = {"module": name}
            if file:  # With `python -m`, the main module gets its file later.
                self._modules.add(name)
        if rows:
            self._journal.put("source", rows)
