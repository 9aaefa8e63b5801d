"""Finds unordered accesses to a storage, using the vector clocks of torch's CUDA sanitizer."""

import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch.cuda import _sanitizer as cuda_sanitizer


def current_stack() -> traceback.StackSummary:
    """Return the caller's stack, without the sanitizer's own frames."""
    frames = list(traceback.walk_stack(sys._getframe(1)))
    own = ("torch_npu.npu._", "torch._compile", "torch._dynamo.eval_frame")
    while frames and frames[0][0].f_globals.get("__name__", "").startswith(own):
        frames.pop(0)
    return traceback.StackSummary.extract(reversed(frames), lookup_lines=False)


@dataclass(frozen=True)
class Footprint:
    """The bytes that a view may touch: the first `width` of every `period`, from start to end."""

    start: int
    end: int
    period: int
    width: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Footprint":
        offset = int(tensor.storage_offset())
        return cls.of_layout(tensor.element_size(), tensor.shape, tensor.stride(), offset)

    @classmethod
    def of_layout(
        cls, item: int, sizes: Sequence[int], strides: Sequence[int], offset: int
    ) -> "Footprint":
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

    def covers(self, other: "Footprint") -> bool:
        is_solid = self.width >= self.period
        return self == other or (is_solid and self.start <= other.start and other.end <= self.end)


@dataclass
class Access:
    """One operator's read or write of a tensor. `number` is the operator's sequence number."""

    writes: bool
    stream: int
    number: int
    operator: str
    argument: str
    stack: traceback.StackSummary

    def __str__(self) -> str:
        verb = "writes" if self.writes else "reads"
        heading = f"{self.operator} {verb} {self.argument} on stream {self.stream:#x}:\n"
        return heading + "".join(self.stack.format())


@dataclass(eq=False)
class DataRace(cuda_sanitizer.SynchronizationError):
    """Two streams use the same bytes with no synchronization, and at least one of them writes."""

    current_access: Access
    previous_access: Access

    def __str__(self) -> str:
        return (
            "Two NPU streams use the same memory, and neither waits for the other. Call "
            f"wait_stream or wait_event before the second use.\nFirst, {self.previous_access}"
            f"Then {self.current_access}"
        )


@dataclass(eq=False)
class MissingRecordStream(cuda_sanitizer.SynchronizationError):
    """A tensor is freed without `record_stream` while another stream may still use it."""

    use: Access
    creation_stream: int
    free_stack: traceback.StackSummary | None

    @property
    def usage_stream(self) -> int:
        return self.use.stream

    def __str__(self) -> str:
        freed = "".join(self.free_stack.format()) if self.free_stack is not None else ""
        return (
            f"A tensor of stream {self.creation_stream:#x} can be reused while another stream "
            "still uses it. Call tensor.record_stream(other), or wait for that stream before the "
            f"tensor is freed.\nFirst, {self.use}"
            + (f"Then it is freed:\n{freed}" if freed else "")
        )


@dataclass
class Memory:
    """The accesses to one storage. `owner` is the stream that allocated it, and that reuses it."""

    owner: int
    accesses: dict[tuple[Footprint, int, bool], Access] = field(default_factory=dict)
    last_uses: dict[int, Access] = field(default_factory=dict)
    recorded: set[int] = field(default_factory=set)


class RaceChecker:
    """Tracks accesses and synchronization. The runtime calls its event methods by their names."""

    def __init__(self) -> None:
        self.clocks = cuda_sanitizer.StreamSynchronizations()
        self.memories: dict[int, Memory] = {}
        self.record_stream_errors: list[MissingRecordStream] = []
        self.operators = 0

    def _precedes(self, access: Access, stream: int) -> bool:
        return self.clocks.is_ordered_after(stream, access.number, access.stream)

    def races_of(self, memory: Memory, footprint: Footprint, access: Access) -> list[DataRace]:
        """Return the races between a new access and the earlier accesses to the storage."""
        return [
            DataRace(access, earlier)
            for (place, stream, writes), earlier in list(memory.accesses.items())
            if stream != access.stream
            and (writes or access.writes)
            and place.overlaps(footprint)
            and not self._precedes(earlier, access.stream)
        ]

    def note(self, memory: Memory, footprint: Footprint, access: Access) -> None:
        """Remember an access, for comparison with later ones."""
        # Forget the accesses that this write covers: what races with them races with it too.
        if access.writes:
            kept = memory.accesses.items()
            memory.accesses = {key: old for key, old in kept if not footprint.covers(key[0])}
        memory.accesses[footprint, access.stream, access.writes] = access
        memory.last_uses[access.stream] = access

    def _unprotected_uses(self, memory: Memory) -> list[Access]:
        return [
            use
            for stream, use in list(memory.last_uses.items())
            if stream not in (memory.owner, *memory.recorded)
            and not self._precedes(use, memory.owner)
        ]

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

    def freed(self, address: int) -> None:
        """The storage at this address was freed. Report the uses that lack a `record_stream`."""
        if memory := self.memories.pop(address, None):
            for use in self._unprotected_uses(memory):
                error = MissingRecordStream(use, memory.owner, current_stack())
                self.record_stream_errors.append(error)
                print(f"NPU sanitizer: {error}", file=sys.stderr)

    def flush_record_stream_warnings(self) -> list[MissingRecordStream]:
        """Return and clear the reports so far, plus those that freeing each tensor would give."""
        reports, self.record_stream_errors = self.record_stream_errors, []
        return reports + [
            MissingRecordStream(use, memory.owner, None)
            for memory in list(self.memories.values())
            for use in self._unprotected_uses(memory)
        ]
