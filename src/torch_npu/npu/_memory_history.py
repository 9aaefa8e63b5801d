"""Snapshots of the allocator, in the format of PyTorch's memory viewer."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch_npu import _C
from torch_npu._core import settings
from torch_npu.npu._utils import DeviceLike

_CONTEXTS = (None, "state", "alloc", "all")
_ENTRIES_FOR_OOM = 100_000


def _record_memory_history(enabled: str | bool | None = "all", *args: Any, **kwargs: Any) -> None:
    """Start or stop recording the allocator's history, for `_snapshot` and `_dump_snapshot`.

    Like `torch.cuda.memory._record_memory_history`, it also accepts the legacy signature, and it
    applies to all devices whichever one is named.

    Args:
        enabled: "all" records every event, "state" only the live blocks, and None nothing.
        context: Which stacks are kept: None, "state" (of live blocks), "alloc" (of allocations too)
            or "all" (of frees too).
        stacks: "python", or "all" to include C++ frames.
        max_entries: How many of the latest events are kept.
        clear_history: Whether to discard the events recorded so far.
        skip_actions: The kinds of event to leave out, such as "free_requested".
    """
    is_legacy = isinstance(enabled, bool) and (
        any(not isinstance(value, str | None) for value in args[:1])
        or any(name.startswith(("record_context", "trace_alloc")) for name in kwargs)
    )
    (_record_legacy if is_legacy else _record)(enabled, *args, **kwargs)


def _record_legacy(
    enabled: str | bool | None,
    record_context: bool = True,
    trace_alloc_max_entries: int = 1,
    trace_alloc_record_context: bool = False,
    device: DeviceLike = None,
    record_context_cpp: bool = False,
    clear_history: bool = False,
) -> None:
    context = "all" if trace_alloc_record_context else "state" if record_context else None
    stacks = "all" if record_context_cpp else "python"
    _record(enabled, context, stacks, trace_alloc_max_entries, device, clear_history)


def _record(
    enabled: str | bool | None,
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: DeviceLike = None,
    clear_history: bool = False,
    skip_actions: Sequence[str] | None = None,
) -> None:
    if isinstance(enabled, bool):
        enabled = "all" if enabled else None
    for name, value, choices in (
        ("enabled", enabled, (None, "state", "all")),
        ("context", context, _CONTEXTS),
        ("stacks", stacks, ("python", "all")),
    ):
        if value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    _C.configure_memory_history(
        _CONTEXTS.index(context) if enabled else 0,
        stacks == "all",
        max(max_entries, 1) if enabled == "all" else 0,
        clear_history,
        list(skip_actions or ()),
    )


def _snapshot(device: DeviceLike = None) -> dict[str, Any]:
    """Return the segments of all devices and the recorded history. `device` has no effect."""
    config = {"PYTORCH_NPU_ALLOC_CONF": _C.allocator_settings()}
    extras = {"allocator_settings": config, "external_annotations": []}
    return _C.memory_snapshot((0, 0), True) | extras


def memory_snapshot(mempool_id: tuple[int, int] | None = None) -> list[dict[str, Any]]:
    """Return the state of the caching allocator on all devices.

    Args:
        mempool_id: If given, only the segments of this pool are returned.

    Returns:
        One dict for each segment, with its blocks, in the format of `torch.cuda.memory_snapshot`.
    """
    return list(_C.memory_snapshot(mempool_id or (0, 0), False)["segments"])


def _dump_snapshot(filename: str | os.PathLike[str] = "dump_snapshot.pickle") -> None:
    """Pickle `_snapshot()` to the file, which PyTorch's memory viewer can open."""
    # Pickle first, so that a failure leaves an existing file intact.
    content = pickle.dumps(_snapshot())
    Path(filename).write_bytes(content)


_observers: list[Callable[[int, int], None]] = []


def _notify_observers(device: int, size: int) -> None:
    for observer in _observers:
        observer(device, size)


def observe_out_of_memory(observer: Callable[[int, int], None]) -> None:
    """Call `observer` with the device and the request's size, before each out-of-memory error."""
    _observers.append(observer)
    _C.set_out_of_memory_observer(_notify_observers)


def watch_for_out_of_memory() -> None:
    """If OOM_SNAPSHOT_ENABLE is set, write a snapshot at each out-of-memory error."""
    level = settings.text("OOM_SNAPSHOT_ENABLE") or "0"
    if level not in ("0", "1", "2"):
        raise ValueError(f"OOM_SNAPSHOT_ENABLE={level} is not valid. Set it to 0, 1 or 2.")
    if level == "0":
        return
    folder = Path(settings.text("OOM_SNAPSHOT_PATH")).expanduser().resolve()
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"OOM_SNAPSHOT_PATH: {folder} is not a folder that can be written to.")

    def dump(device: int, size: int) -> None:
        path = folder / f"oom_snapshot_{os.getpid()}_{time.time_ns() // 1000}.pickle"
        _dump_snapshot(path)
        print(f"torch_npu: npu:{device} is out of memory. Snapshot: {path}", file=sys.stderr)

    enabled = "all" if level == "1" else "state"
    _record_memory_history(enabled, stacks="python", max_entries=_ENTRIES_FOR_OOM)
    observe_out_of_memory(dump)
