"""Finds unordered accesses to a storage, using the vector clocks of torch's CUDA sanitizer."""

import sys
import traceback
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch.cuda import _sanitizer as cuda_sanitizer

from torch_npu import _C

# A view's item size in bytes, and its sizes, strides and storage offset in elements.
Layout = tuple[int, tuple[int, ...], tuple[int, ...], int]
# The file, line and function of each frame, from the innermost to the outermost.
Stack = list[tuple[str, int, str]]

# The task queue and a stream hold 2,048 tasks each, so an operator this far back has finished.
MAX_OPERATORS_IN_FLIGHT = 8192

# These operators access their tensors on a communicator's stream, which the runtime reports.
_COLLECTIVES = ("c10d", "c10d_functional", "_c10d_functional", "_c10d_functional_autograd")
_OWN_MODULES = ("torch_npu.npu._", "torch._compile", "torch._dynamo.eval_frame")
_listeners: list[Callable[..., None]] = []


def _tell_all_listeners(*event: Any) -> None:
    for listener in tuple(_listeners):
        listener(*event)


def set_listening(listener: Callable[..., None], is_on: bool) -> None:
    """Start or stop calling `listener` with the name and arguments of each RaceChecker event."""
    if is_on:
        _listeners.append(listener)
    elif listener in _listeners:
        _listeners.remove(listener)
    _C.set_sanitizer_listener(
        _tell_all_listeners if len(_listeners) > 1 else next(iter(_listeners), None)
    )


@cache
def is_collective(operator_name: str) -> bool:
    """Return whether an operator, named as in "c10d::send", belongs to torch.distributed."""
    return operator_name.partition("::")[0] in _COLLECTIVES


def current_stack() -> Stack:
    """Return the caller's stack, without the sanitizer's own frames."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OWN_MODULES):
        frame = frame.f_back
    stack = []
    while frame is not None:
        stack.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return stack


def _format(stack: Stack) -> str:
    return "".join(traceback.format_list([(*frame, None) for frame in reversed(stack)]))


def layout_of(tensor: torch.Tensor) -> Layout:
    return tensor.element_size(), tensor.shape, tensor.stride(), int(tensor.storage_offset())


class Footprint(NamedTuple):
    """The bytes that a view may touch: the first `width` of every `period`, from start to end."""

    start: int
    end: int
    period: int
    width: int

    @classmethod
    def of(cls, layout: Layout) -> "Footprint":
        item, sizes, strides, offset = layout
        steps = sorted((s * item, n) for s, n in zip(strides, sizes, strict=True) if n > 1)
        reaches = [item, *(stride * (size - 1) for stride, size in steps)]
        start = offset * item
        return cls(start, start + sum(reaches), steps[-1][0] if steps else 0, sum(reaches[:-1]))

    def overlaps(self, other: "Footprint") -> bool:
        if self.end <= other.start or other.end <= self.start:
            return False
        if self.period != other.period or self.period == 0:
            return True
        distance = (other.start - self.start) % self.period
        return distance < self.width or distance + other.width > self.period


@dataclass(slots=True)
class Access:
    """One operator's read or write of a view. `number` is the operator's sequence number."""

    writes: bool
    layout: Layout
    stream: int
    number: int
    operator: str
    argument: str
    stack: Stack
    is_reported: bool = False

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        heading = f"{self.operator} {verb} {self.argument} on stream {self.stream:#x}:\n"
        return heading + _format(self.stack)


@dataclass(eq=False)
class DataRace(cuda_sanitizer.SynchronizationError):
    """Two streams use the same bytes with no synchronization, and at least one of them writes."""

    current_access: Access
    previous_access: Access

    def __str__(self) -> str:
        return (
            "Two NPU streams use the same memory, and neither waits for the other. Call "
            "wait_stream, wait_event or a collective's wait() before the second use.\n"
            f"First, {self.previous_access}Then {self.current_access}"
        )


@dataclass(eq=False)
class MissingRecordStream(cuda_sanitizer.SynchronizationError):
    """A tensor is freed without `record_stream` while another stream may still use it."""

    use: Access
    creation_stream: int
    free_stack: Stack | None

    @property
    def usage_stream(self) -> int:
        return self.use.stream

    def __str__(self) -> str:
        freed = f"Then it is freed:\n{_format(self.free_stack)}" if self.free_stack else ""
        return (
            f"A tensor of stream {self.creation_stream:#x} can be reused while another stream "
            "still uses it. Call tensor.record_stream(other), or make the tensor's stream wait "
            f"for the other before its next operator.\nFirst, {self.use}{freed}"
        )


# The accesses to one storage: for each stream, the last read and write of each view, oldest first.
Memory = dict[int, dict[tuple[Layout, bool], Access]]


class RaceChecker(ABC):
    """Tracks accesses and synchronization. The runtime calls its event methods by their names.

    The allocator gives a freed block to the next allocation on the stream that owned it, and any
    operator may allocate. So a free is safe if, before that stream's next operator, it has waited
    for each use on a stream that was not recorded for the block.
    """

    def __init__(self) -> None:
        self.clocks = cuda_sanitizer.StreamSynchronizations()
        self.memories: defaultdict[int, Memory] = defaultdict(dict)
        self.operators = 0
        self._risky_frees: dict[int, list[MissingRecordStream]] = {}  # by the owning stream

    @abstractmethod
    def report_race(self, race: DataRace) -> None:
        """Handle a collective's race with an earlier access."""

    @abstractmethod
    def report_reuse(self, error: MissingRecordStream) -> None:
        """Handle a freed block that may be reused while another stream still uses it."""

    def stack(self) -> Stack:
        """Return the stack to keep for a free or a collective."""
        return current_stack()

    def _precedes(self, access: Access, stream: int) -> bool:
        return self.clocks.is_ordered_after(stream, access.number, access.stream)

    def races_of(self, memory: Memory, access: Access) -> list[DataRace]:
        """Return the races between a new access and the earlier accesses to the storage."""
        races = []
        for stream, accesses in memory.items():
            if stream == access.stream:
                continue
            for earlier in reversed(accesses.values()):
                if self._precedes(earlier, access.stream):
                    break  # So do all the older ones.
                if (earlier.writes or access.writes) and Footprint.of(earlier.layout).overlaps(
                    Footprint.of(access.layout)
                ):
                    races.append(DataRace(access, earlier))
        return races

    def note(self, memory: Memory, access: Access) -> None:
        """Remember an access, for comparison with later ones."""
        accesses = memory.setdefault(access.stream, {})
        view = access.layout, access.writes
        accesses.pop(view, None)
        accesses[view] = access
        if len(accesses) > MAX_OPERATORS_IN_FLIGHT:
            del accesses[next(iter(accesses))]
        if access.stream in self._risky_frees:
            for error in self.take_unsafe_frees([access.stream]):
                self.report_reuse(error)

    def take_unsafe_frees(self, owners: Iterable[int] | None = None) -> list[MissingRecordStream]:
        """Return and forget the frees whose stream has still not waited for the block's users."""
        return [
            error
            for owner in list(self._risky_frees if owners is None else owners)
            for error in self._risky_frees.pop(owner)
            if not self._precedes(error.use, owner)
        ]

    def unprotected_uses(
        self, memory: Memory, owner: int, recorded: Container[int]
    ) -> list[Access]:
        """Return each stream's last use, if neither the owner nor the allocator waits for it."""
        last_uses = (
            next(reversed(accesses.values()))
            for stream, accesses in memory.items()
            if stream != owner and stream not in recorded
        )
        return [use for use in last_uses if not self._precedes(use, owner)]

    def synchronized(self, stream: int) -> None:
        """The host has waited for the stream."""
        self.clocks.all_streams_wait_for_stream(stream)

    def recorded(self, event: int, stream: int) -> None:
        """The event was recorded on the stream."""
        self.clocks.record_state(event, stream)

    def awaited(self, event: int, stream: int) -> None:
        """The stream waits for the event."""
        self.clocks.stream_wait_for_event(stream, event)

    def reached(self, event: int) -> None:
        """The host has seen the event complete."""
        self.clocks.all_streams_wait_for_event(event)

    def destroyed(self, event: int) -> None:
        self.clocks.delete_event(event)

    def freed(self, address: int, owner: int, recorded: list[int]) -> None:
        """A block of the stream `owner` was freed. The allocator waits for the recorded streams."""
        if memory := self.memories.pop(address, None):
            for use in self.unprotected_uses(memory, owner, recorded):
                error = MissingRecordStream(use, owner, self.stack())
                self._risky_frees.setdefault(owner, []).append(error)

    def collective(self, name: str, stream: int, uses: list[tuple[int, Layout, bool]]) -> None:
        """A collective was queued. Each use is an address, a view and whether it writes."""
        self.operators += 1
        number, stack = self.operators, self.stack()
        self.clocks.update_seq_num(stream, number)
        for address, layout, writes in uses:
            memory = self.memories[address]
            access = Access(writes, layout, stream, number, name, "a tensor", stack)
            for race in self.races_of(memory, access):
                self.report_race(race)
            self.note(memory, access)
