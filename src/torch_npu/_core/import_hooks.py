"""Runs a hook when the program imports a module, so that we need not import slow ones ourselves."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _ImportWatcher:
    """A meta path finder that lets the other finders load a module, and then runs its hooks."""

    def __init__(self) -> None:
        self.hooks: dict[str, list[Callable[[], object]]] = {}
        self._is_finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.hooks or name in self._is_finding:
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
            for hook in self.hooks.pop(module.__name__, ()):
                hook()

        loader.exec_module = exec_module
        return spec


_watcher = _ImportWatcher()


def when_imported(name: str, hook: Callable[[], object]) -> None:
    """Run `hook` after the module is imported, or now if it has been. Hooks run in their order."""
    if name in sys.modules:
        hook()
        return
    _watcher.hooks.setdefault(name, []).append(hook)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
