"""Streams and events: torch's own classes, with the defaults and names of torch.cuda's."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from torch_npu import _C
from torch_npu.npu._utils import DeviceLike, _checked_index

_DEVICE_TYPE = torch._C._autograd.DeviceType.PrivateUse1.value
_SYNC_DEBUG_MODES = ("default", "warn", "error")


def _identity(index: int, stream_id: int) -> dict[str, int]:
    return {"stream_id": stream_id, "device_index": index, "device_type": _DEVICE_TYPE}


class Stream(torch.Stream):
    """A stream from the device's pool. A negative priority takes it from a second pool."""

    def __new__(
        cls,
        device: DeviceLike = None,
        priority: int = 0,
        *,
        is_sync_launch: bool = False,
        **identity: int,
    ) -> "Stream":
        if identity:
            if identity.get("device_type") != _DEVICE_TYPE:
                raise RuntimeError(f"{identity} does not name a stream of an NPU")
            _C.check_stream_id(identity["device_index"], identity["stream_id"])
            return super().__new__(cls, **identity)
        index = _checked_index(device)
        if is_sync_launch:
            return super().__new__(cls, **_identity(index, _C.next_unqueued_stream(index)))
        return super().__new__(cls, torch.device("npu", index), priority=priority)

    @property
    def priority(self) -> int:
        return -1 if _C.STREAM_POOL_SIZE < self.stream_id <= 2 * _C.STREAM_POOL_SIZE else 0

    @property
    def npu_stream(self) -> int:
        """CANN's handle. All work queued so far has reached CANN when this returns."""
        return _C.stream_native_handle(self)

    native_handle = npu_stream

    def is_capturing(self) -> bool:
        return _C.stream_is_capturing(self)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: torch.Event) -> None:
        event.wait(self)

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} stream_id={self.stream_id}>"


class SyncLaunchStream(Stream):
    """A stream whose work skips the task queue. A device has four."""

    def __new__(cls, device: DeviceLike = None, priority: int = 0, **identity: int) -> Any:
        return super().__new__(cls, device, priority, is_sync_launch=True, **identity)


class ExternalStream(Stream):
    """A stream that another library made, and must keep alive. Its work skips the task queue."""

    def __new__(cls, stream_ptr: int, device: DeviceLike = None) -> Any:
        if not stream_ptr:
            raise ValueError("ExternalStream needs the handle of a stream, not a null pointer")
        index = _checked_index(device)
        return torch.Stream.__new__(cls, **_identity(index, _C.adopt_stream(index, stream_ptr)))


class Event(torch.Event):
    """`blocking` has no effect: CANN decides how a thread waits for an event."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess and enable_timing:
            raise ValueError("An interprocess event cannot be timed. Pass enable_timing=False.")
        event = super().__new__(cls, "npu", enable_timing=enable_timing)
        if interprocess:
            _C.make_event_shared(event)
        return event

    @classmethod
    def from_ipc_handle(cls, device: DeviceLike, handle: bytes) -> "Event":
        event = cls()
        _C.open_event(event, _checked_index(device), handle)
        return event

    def ipc_handle(self) -> bytes:
        """Return what `from_ipc_handle` takes, for an event made with `interprocess=True`."""
        return _C.event_ipc_handle(self)

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Wait for both events, and return the milliseconds from this one to the other."""
        return _C.elapsed_time(self, end_event)

    def recorded_time(self) -> int:
        """Wait for the event, and return the microseconds from the device's start to it."""
        return _C.event_time(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Event.from_ipc_handle, (self.device, self.ipc_handle())

    def __repr__(self) -> str:
        return f"<torch_npu.npu.{type(self).__name__} device={self.device}>"


class ExternalEvent(Event):
    """A signal into or out of a graph. A wait may come first, and each record ends one wait."""

    def __new__(cls) -> Any:
        event = super().__new__(cls)
        _C.make_event_external(event)
        return event

    def reset(self, stream: torch.Stream | None = None) -> None:
        """Take back a record that no stream has waited for. A wait resets the event itself."""
        _C.reset_event(self, stream or current_stream())


def _stream_with_id(index: int, stream_id: int) -> Stream:
    return torch.Stream.__new__(Stream, **_identity(index, stream_id))


def current_stream(device: DeviceLike = None) -> Stream:
    index = _checked_index(device)
    return _stream_with_id(index, _C.current_stream_id(index))


def default_stream(device: DeviceLike = None) -> Stream:
    return _stream_with_id(_checked_index(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Make the stream, and its device, current for this thread."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """A context in which the stream and its device are current. None changes nothing."""

    def __init__(self, stream_ctx: torch.Stream | None) -> None:
        self.stream = stream_ctx
        self._previous: list[tuple[Stream, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous.append((current_stream(self.stream.device), current_stream()))
            set_stream(self.stream)

    def __exit__(self, *exception: Any) -> None:
        if self.stream is not None:
            for previous in self._previous.pop():
                set_stream(previous)


def stream(stream: torch.Stream | None) -> StreamContext:
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    return _C.is_initialized() and current_stream().is_capturing()


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Choose whether hidden waits, as in `item()`, pass (0), warn (1) or raise (2)."""
    if debug_mode in _SYNC_DEBUG_MODES:
        debug_mode = _SYNC_DEBUG_MODES.index(debug_mode)
    if debug_mode not in (0, 1, 2):
        choices = "`default`, `warn`, `error`" if isinstance(debug_mode, str) else "0,1,2"
        raise RuntimeError(f"invalid value of debug_mode, expected one of {choices}")
    _C.set_sync_debug_mode(operator.index(debug_mode))


def get_sync_debug_mode() -> int:
    return _C.sync_debug_mode()


def _launch_host_func(op_stream: torch.Stream, fn: Callable[[Any], object], user_data: Any) -> None:
    """Call `fn(user_data)` when the stream gets there. The next synchronize raises its error."""
    _C.launch_host_function(op_stream, partial(fn, user_data))


def _subscribe_report(op_stream: torch.Stream) -> None:
    """Check that the stream is one. CANN starts the thread for its host functions itself."""
    _C.stream_handle(op_stream)


_unsubscribe_report = _subscribe_report
