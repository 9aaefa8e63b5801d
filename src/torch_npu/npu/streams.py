"""Streams and events: subclasses of torch's own, with the names and defaults of `torch.cuda`."""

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
    """A queue of work on one device, which runs in order and independently of other streams.

    Streams come from a fixed pool, so two objects may refer to the same stream. The default stream
    does not wait for the others.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
        priority: A negative value selects a second pool. CANN reserves real priorities, so it does
            not change the scheduling.
        is_sync_launch: Whether launches skip the task queue, as for `SyncLaunchStream`.

    Example:
        >>> side = torch.npu.Stream()
        >>> side.wait_stream(torch.npu.current_stream())
        >>> with torch.npu.stream(side):
        ...     y = torch.ones(4, device="npu") * 2
        >>> side.synchronize()
    """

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
        """The stream's priority: -1 if it is from the second pool, and otherwise 0."""
        return -1 if _C.STREAM_POOL_SIZE < self.stream_id <= 2 * _C.STREAM_POOL_SIZE else 0

    @property
    def npu_stream(self) -> int:
        """The stream's aclrtStream handle. Reading it first passes all queued launches to CANN."""
        return _C.stream_native_handle(self)

    native_handle = npu_stream

    def is_capturing(self) -> bool:
        """Return whether the stream is being captured into a graph."""
        return _C.stream_is_capturing(self)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        """Record an event on this stream, and return it.

        Args:
            event: The event to record. By default, a new one.
        """
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: torch.Event) -> None:
        """Make all later work on this stream wait for an event.

        Args:
            event: The event. If it belongs to another device, the host does the waiting.
        """
        event.wait(self)

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} stream_id={self.stream_id}>"


class SyncLaunchStream(Stream):
    """A stream whose launches go straight to CANN, and skip the task queue. A device has four.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
        priority: Has no effect.
    """

    def __new__(cls, device: DeviceLike = None, priority: int = 0, **identity: int) -> Any:
        return super().__new__(cls, device, priority, is_sync_launch=True, **identity)


class ExternalStream(Stream):
    """Wraps a stream that another library created. Its launches skip the task queue.

    Args:
        stream_ptr: The aclrtStream handle. Its owner must keep it alive while it is used.
        device: The NPU to which the stream belongs. By default, the current one.
    """

    def __new__(cls, stream_ptr: int, device: DeviceLike = None) -> Any:
        if not stream_ptr:
            raise ValueError("ExternalStream needs the handle of a stream, not a null pointer")
        index = _checked_index(device)
        return torch.Stream.__new__(cls, **_identity(index, _C.adopt_stream(index, stream_ptr)))


class Event(torch.Event):
    """A marker in a stream, for synchronizing streams and for timing.

    Args:
        enable_timing: Whether the event can be used with `elapsed_time`.
        blocking: Has no effect, since CANN decides how a thread waits for an event.
        interprocess: Whether the event can be sent to another process. It cannot then be timed.

    Example:
        >>> start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
        >>> start.record()
        >>> y = torch.ones(4, device="npu").exp()
        >>> end.record()
        >>> milliseconds = start.elapsed_time(end)
    """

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
        """Open an event that another process has shared.

        Args:
            device: The NPU on which to open it.
            handle: The result of `ipc_handle` in the other process.
        """
        event = cls()
        _C.open_event(event, _checked_index(device), handle)
        return event

    def ipc_handle(self) -> bytes:
        """Return the handle for `from_ipc_handle`. The event needs `interprocess=True`."""
        return _C.event_ipc_handle(self)

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Wait for both events, and return the milliseconds from this one to the other.

        Args:
            end_event: The later event. Both need `enable_timing=True`.
        """
        return _C.elapsed_time(self, end_event)

    def recorded_time(self) -> int:
        """Wait for the event, and return its timestamp in microseconds since the device started."""
        return _C.event_time(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Event.from_ipc_handle, (self.device, self.ipc_handle())

    def __repr__(self) -> str:
        return f"<torch_npu.npu.{type(self).__name__} device={self.device}>"


class ExternalEvent(Event):
    """An event that synchronizes a graph's replay with work outside the graph.

    A wait may be queued before the record. Each record releases one wait.
    """

    def __new__(cls) -> Any:
        event = super().__new__(cls)
        _C.make_event_external(event)
        return event

    def reset(self, stream: torch.Stream | None = None) -> None:
        """Cancel a record that no stream has waited for. A wait resets the event by itself.

        Args:
            stream: The stream on which the reset is queued. By default, the current one.
        """
        _C.reset_event(self, stream or current_stream())


def _stream_with_id(index: int, stream_id: int) -> Stream:
    return torch.Stream.__new__(Stream, **_identity(index, stream_id))


def current_stream(device: DeviceLike = None) -> Stream:
    """Return the stream on which this thread's operators run on a device.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    index = _checked_index(device)
    return _stream_with_id(index, _C.current_stream_id(index))


def default_stream(device: DeviceLike = None) -> Stream:
    """Return a device's default stream, which is current until another one is selected.

    Args:
        device: The NPU, as an index, a string or a `torch.device`. By default, the current one.
    """
    return _stream_with_id(_checked_index(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Make a stream, and its device, current for this thread. Prefer the context `stream`.

    Args:
        stream: An NPU stream. None changes nothing.
    """
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """A context in which a stream and its device are current.

    Args:
        stream_ctx: An NPU stream. None changes nothing.
    """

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
    """Return a context in which a stream and its device are current.

    Args:
        stream: An NPU stream. None changes nothing.
    """
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    """Return whether the current stream is being captured. This does not initialize the NPU."""
    return _C.is_initialized() and current_stream().is_capturing()


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Choose what happens when a call, such as `item()`, implicitly waits for the device.

    Args:
        debug_mode: "default" or 0 allows it, "warn" or 1 warns, and "error" or 2 raises.
    """
    if debug_mode in _SYNC_DEBUG_MODES:
        debug_mode = _SYNC_DEBUG_MODES.index(debug_mode)
    if debug_mode not in (0, 1, 2):
        choices = "`default`, `warn`, `error`" if isinstance(debug_mode, str) else "0,1,2"
        raise RuntimeError(f"invalid value of debug_mode, expected one of {choices}")
    _C.set_sync_debug_mode(operator.index(debug_mode))


def get_sync_debug_mode() -> int:
    """Return the mode that `set_sync_debug_mode` has set, as 0, 1 or 2."""
    return _C.sync_debug_mode()


def _launch_host_func(op_stream: torch.Stream, fn: Callable[[Any], object], user_data: Any) -> None:
    """Queue a call of `fn(user_data)` on the stream. The next synchronize raises its exception."""
    _C.launch_host_function(op_stream, partial(fn, user_data))


def _subscribe_report(op_stream: torch.Stream) -> None:
    """Only validate the stream, since CANN starts the thread for host functions by itself."""
    _C.stream_handle(op_stream)


_unsubscribe_report = _subscribe_report
