"""Joining modules that are slow to import, once the program has imported them itself."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watcher:
    """A finder that leaves the finding and loading to the others."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[], object]] = {}
        self._is_finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions or name in self._is_finding:
            return None
        self._is_finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding.remove(name)
        loader: Any = spec and spec.loader
        if loader is None:
            return None
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self.actions.pop(module.__name__, lambda: None)()

        loader.exec_module = exec_module
        return spec


_watcher = _Watcher()


def when_imported(name: str, action: Callable[[], object]) -> None:
    if name in sys.modules:
        action()
        return
    _watcher.actions[name] = action
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
