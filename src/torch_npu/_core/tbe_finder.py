"""Lets a program on the emulator import the emulator's `tbe` without sourcing set_env.sh."""

from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from torch_npu import _C


class TbeFinder:
    """A meta path finder. It goes last, so that a `tbe` on the path wins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        try:
            if name != "tbe" or not _C.is_emulated():
                return None
        except RuntimeError:  # A card's CANN does not load. The first use of the NPU says why.
            return None
        return PathFinder.find_spec(name, [str(Path(_C.emulator_home(), "python/site-packages"))])
