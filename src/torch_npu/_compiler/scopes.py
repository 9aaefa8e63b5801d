"""Scopes: settings that apply to a range of operators. Tracing stores them as node annotations."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch.fx import GraphModule, Node

from torch_npu import _C
from torch_npu._core import settings
from torch_npu.npu._limits import set_stream_limit
from torch_npu.npu.deterministic import set_deterministic_level
from torch_npu.npu.streams import current_stream


@contextmanager
def lazy_fusion(wanted: object = True) -> Iterator[None]:
    previous = _C.ask_for_lazy_fusion(wanted is not None)
    try:
        yield
    finally:
        _C.ask_for_lazy_fusion(previous)


@contextmanager
def core_limits(counts: tuple[int, int]) -> Iterator[None]:
    stream = current_stream()
    previous = _C.stream_core_limits(stream)
    set_stream_limit(stream, counts[0], counts[1] or -1)
    try:
        yield
    finally:
        set_stream_limit(stream, *previous)


@contextmanager
def _determinism(level: int) -> Iterator[None]:
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    previous = _C.deterministic_level()
    set_deterministic_level(level)
    try:
        yield
    finally:
        _C.set_deterministic_level(previous)
        torch.use_deterministic_algorithms(was_on, warn_only=only_warns)


_CONTEXTS: dict[str, Callable[[Any], AbstractContextManager[None]]] = {
    "npu_super_kernel": lazy_fusion,
    "npu_core_limits": core_limits,
    "npu_determinism": _determinism,
}


def scope(kind: str, value: Any) -> AbstractContextManager[Any]:
    """Return a context that annotates the traced nodes, or in eager mode applies the setting."""
    if torch.compiler.is_compiling():
        return torch.fx.traceback.annotate({kind: value})
    return _CONTEXTS[kind](value) if kind in _CONTEXTS else ExitStack()


def scopes_of(node: Node) -> dict[str, Any]:
    annotations = node.meta.get("custom", {})
    return {kind: value for kind, value in annotations.items() if kind.startswith("npu_")}


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.contexts = ExitStack()


_open = _OpenScopes()


def switch(scopes: dict[str, Any]) -> None:
    """Leave the scopes that are open, and enter these."""
    _open.contexts.close()
    for kind, value in scopes.items():
        _open.contexts.enter_context(_CONTEXTS[kind](value))


def insert_switches(module: GraphModule) -> bool:
    """Insert a `switch` call wherever the scopes change, and return whether any was inserted.

    If so, the graph's caller must leave the last scope.
    """
    current: dict[str, Any] = {}
    found = False
    for node in list(module.graph.nodes):
        wanted = {kind: value for kind, value in scopes_of(node).items() if kind in _CONTEXTS}
        if node.op != "call_function" or wanted == current:
            continue
        if wanted.get("npu_super_kernel") and not _C.offers_generated_kernels():
            settings.warn(
                "This device runs no generated kernels. A super kernel's operators run one by one."
            )
        with module.graph.inserting_before(node):
            module.graph.call_function(switch, (wanted,))
        current, found = wanted, True
    return found
