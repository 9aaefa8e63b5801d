"""Lazy initialization: starting CANN on first use, and the calls that are deferred until then."""

from collections.abc import Callable

from torch_npu import _C
from torch_npu._core.triggers import CallQueue

_startup_calls = CallQueue()
_deferred_calls: list[Callable[[], object]] = []
_is_used = False


def is_initialized() -> bool:
    """Return whether the program has used or selected a device.

    As with CUDA, joining a process group does not count. DeviceMesh relies on that to select the
    rank's device.
    """
    return _is_used and _C.is_initialized()


def _start_runtime() -> None:
    """Start CANN without marking the device as used. A new process group calls this."""
    _C.initialize()
    _startup_calls.run()


def _lazy_init() -> None:
    """Start CANN and run the deferred calls. PyTorch calls this before it first uses the device."""
    global _is_used
    _start_runtime()
    _is_used = True
    while _deferred_calls:
        _deferred_calls.pop(0)()


def _lazy_call(call: Callable[[], object], *, at_runtime_start: bool = False) -> None:
    """Run `call` now if the device is in use, and otherwise when it first is.

    With `at_runtime_start`, the call is part of starting the runtime: it runs before the other
    deferred calls, creating a process group runs it too, and the device stays unusable for as long
    as it raises.
    """
    (_startup_calls.add if at_runtime_start else _deferred_calls.append)(call)
    if is_initialized():
        _lazy_init()


def init() -> None:
    """Initialize the NPU runtime and create the current device's context now, not on first use.

    Ordinary programs need not call this. It helps when another library calls CANN directly.
    """
    _lazy_init()
    _C.bind_context()
