"""Reads Kineto's file into a tree of host calls and the device work that each one queued."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

NPU_DEVICE_TYPE = 20  # c10::DeviceType::PrivateUse1

_KIND_OF_CATEGORY = {
    "cpu_op": "operator",
    "user_annotation": "operator",
    "python_function": "frame",
    "privateuse1_runtime": "launch",
    "kernel": "kernel",
    "gpu_memcpy": "copy",
    "gpu_user_annotation": "device range",
}


@dataclass
class Settings:
    """What to show of a recording, and the data that Kineto's file lacks. Times are in ns."""

    timed_on: str
    rank: int | None = None
    host: bool = True
    device: bool = True
    frames: str = "all"  # or "modules"
    profile_memory: bool = False
    mstx: bool = True
    mstx_domain_include: list[str] = field(default_factory=list)
    mstx_domain_exclude: list[str] = field(default_factory=list)
    export_type: list[str] = field(default_factory=lambda: ["text"])
    not_collected: list[str] = field(default_factory=list)
    pid: int = 0
    steps: list[tuple[int, int, int]] = field(default_factory=list)  # (step, start, end)
    # Each garbage collection is (thread, start, end).
    collections: list[tuple[int, int, int]] = field(default_factory=list)

    def shows_domain(self, domain: str) -> bool:
        if self.mstx_domain_include:
            return self.mstx and domain in self.mstx_domain_include
        return self.mstx and domain not in self.mstx_domain_exclude


@dataclass(eq=False)
class Event:
    """A host call, an allocation or free, or a task on the device."""

    kind: str
    name: str
    start: int  # Nanoseconds since 1970.
    duration: int
    pid: int  # For device work, the device's index.
    tid: int  # For device work, the stream's id.
    args: dict[str, Any]
    parent: "Event | None" = None  # The enclosing call; for device work, its launch.
    host_self: int = 0
    device_self: int = 0
    device_total: int = 0

    @property
    def end(self) -> int:
        return self.start + self.duration

    def callers(self, kind: str) -> Iterator["Event"]:
        """Yield the enclosing events of this kind, innermost first."""
        caller = self.parent
        while caller is not None:
            if caller.kind == kind:
                yield caller
            caller = caller.parent

    @property
    def operator(self) -> "Event | None":
        return next(self.callers("operator"), None)

    @property
    def stack(self) -> list[str]:
        return [frame.name for frame in self.callers("frame")]


def _kind_of(entry: dict[str, Any]) -> str | None:
    if entry["ph"] == "i" and entry["name"] == "[memory]":
        return "memory"
    kind = _KIND_OF_CATEGORY.get(entry.get("cat", "")) if entry["ph"] == "X" else None
    if kind == "operator" and "domain" in entry.get("args", {}):
        return "range"
    return "collective" if kind == "kernel" and "Process Group Name" in entry["args"] else kind


def _is_shown(kind: str, entry: dict[str, Any], settings: Settings) -> bool:
    if kind in ("range", "device range"):
        return settings.shows_domain(entry["args"]["domain"])
    if kind == "frame":
        return settings.frames == "all" or entry["name"].startswith("nn.Module: ")
    return settings.device or kind in ("operator", "memory")


def _nest(events: Iterable[Event]) -> None:
    """Set each event's parent to the call that encloses it on its thread."""
    open_calls: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        calls = open_calls[event.tid]
        while calls and calls[-1].end <= event.start:
            calls.pop()
        event.parent = calls[-1] if calls else None
        if event.kind in ("operator", "frame"):
            calls.append(event)


def microseconds(nanoseconds: int) -> str:
    """Format a time as a string, since a float cannot hold a timestamp to the nanosecond."""
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


class Trace:
    """The events of one recording, sorted by their start."""

    def __init__(self, kineto_file: Path, settings: Settings) -> None:
        self.settings = settings
        content = json.loads(kineto_file.read_text("utf-8", errors="replace"), strict=False)
        self._base: int = content.get("baseTimeNanoseconds", 0)
        self._entries: list[dict[str, Any]] = []
        self.events: list[Event] = []
        for entry in content["traceEvents"]:
            kind = _kind_of(entry)
            if kind is None or _is_shown(kind, entry, settings):
                self._entries.append(entry)
                if kind is not None:
                    self.events.append(self._event(kind, entry))
        self.events.sort(key=lambda event: (event.start, -event.duration))
        _nest(self.of("operator", "frame", "launch", "memory"))
        self._attribute_times()

    def of(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    def step_of(self, work: Event) -> int | None:
        """Return the step that queued this work. That step may have ended before the work ran."""
        queued = (work.parent or work).start
        return next((n for n, start, _ in reversed(self.settings.steps) if start <= queued), None)

    def write_timeline(self, path: Path) -> None:
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "wt") as file:
            for index, entry in enumerate(self._timeline()):
                file.write((",\n" if index else "[") + json.dumps(entry))
            file.write("]\n")

    def _time(self, entry: dict[str, Any]) -> int:
        return self._base + round(float(entry["ts"]) * 1000)

    def _event(self, kind: str, entry: dict[str, Any]) -> Event:
        span = self._time(entry), round(entry.get("dur", 0) * 1000)
        return Event(kind, entry["name"], *span, entry["pid"], entry["tid"], entry.get("args", {}))

    def _attribute_times(self) -> None:
        """Compute each operator's self time on the host, and its self and total device times."""
        for operator in self.of("operator"):
            operator.host_self += operator.duration
            if caller := operator.operator:
                caller.host_self -= min(operator.end, caller.end) - operator.start
        launches = {event.args["correlation"]: event for event in self.of("launch", "range")}
        for work in self.of("kernel", "copy", "collective", "device range"):
            work.parent = launches.get(work.args["correlation"])
            for depth, operator in enumerate(work.callers("operator")):
                operator.device_total += work.duration
                operator.device_self += work.duration if depth == 0 else 0

    def _timeline(self) -> Iterator[dict[str, Any]]:
        """Yield the Chrome trace's events. Flow events get the names the vendor's tools read."""
        settings = self.settings
        metadata = {"timed_on": settings.timed_on, "not_collected": settings.not_collected}
        yield {"ph": "M", "name": "torch_npu", "pid": settings.pid, "tid": 0, "args": metadata}
        linked = {event.args.get("correlation") for event in self.events}
        for entry in self._entries:
            entry = entry | {"ts": microseconds(self._time(entry))}
            if entry.get("cat") != "ac2g":
                yield entry
            elif entry["id"] in linked:
                yield entry | {"cat": "async_npu", "name": "torch_to_npu"}
        for thread, start, end in settings.collections:
            span = {"ts": microseconds(start), "dur": (end - start) / 1000}
            yield {"ph": "X", "cat": "GC", "name": "GC", "pid": settings.pid, "tid": thread} | span
