"""Writes a recording to SQLite, with the vendor's tables and those columns that we can fill."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from torch_npu.profiler import _tables
from torch_npu.profiler._trace import Event, Trace

SCHEMA_VERSION = 1


class _Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.strings: dict[str, int] = {}

    def id_of(self, text: str | None) -> int | None:
        """Return the text's id in the table STRING_IDS, adding it if it is new."""
        return None if text is None else self.strings.setdefault(text, len(self.strings))

    def table(self, name: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        """Create and fill a table. A column whose type is not given is INTEGER."""
        typed = [column if " " in column else f"{column} INTEGER" for column in columns.split(", ")]
        self._connection.execute(f"CREATE TABLE {name} ({', '.join(typed)})")
        self._connection.executemany(
            f"INSERT INTO {name} VALUES ({','.join('?' * len(typed))})", rows
        )


def _host_columns(event: Event) -> tuple[int, int, int]:
    return event.start, event.end, event.pid << 32 | event.tid


def _write_host(trace: Trace, out: _Writer) -> None:
    operators = {op: number for number, op in enumerate(trace.of("operator"))}
    chains: dict[tuple[str, ...], int] = {}
    out.table(
        "PYTORCH_API",
        "startNs, endNs, globalTid, connectionId, name, sequenceNumber, fwdThreadId, inputDtypes, "
        "inputShapes, callchainId",
        (
            (
                *_host_columns(op),
                number,
                out.id_of(op.name),
                op.args.get("Sequence number"),
                op.args.get("Fwd thread id"),
                out.id_of(";".join(op.args.get("Input type", [])) or None),
                out.id_of(_tables.input_shapes(op) or None),
                chains.setdefault(stack, len(chains)) if (stack := tuple(op.stack)) else None,
            )
            for op, number in operators.items()
        ),
    )
    out.table(
        "PYTORCH_CALLCHAINS",
        "id, stack, stackDepth",
        (
            (number, out.id_of(frame), depth)
            for stack, number in chains.items()
            for depth, frame in enumerate(stack)
        ),
    )
    launches = trace.of("launch")
    out.table(
        "CONNECTION_IDS",
        "id, connectionId",
        (
            (operators[call.operator], call.args["correlation"])
            for call in launches
            if call.operator
        ),
    )
    out.table(
        "CANN_API",
        "startNs, endNs, globalTid, connectionId, name",
        (
            (*_host_columns(call), call.args["correlation"], out.id_of(call.name))
            for call in launches
        ),
    )
    out.table(
        "MSTX_EVENTS",
        "startNs, endNs, globalTid, connectionId, message, domainId",
        (
            (
                *_host_columns(e),
                e.args["correlation"],
                out.id_of(e.name),
                out.id_of(e.args["domain"]),
            )
            for e in trace.of("range")
        ),
    )
    settings = trace.settings
    out.table("STEP_TIME", "id, startNs, endNs", settings.steps)
    out.table(
        "GC_RECORD",
        "startNs, endNs, globalTid",
        ((start, end, settings.pid << 32 | thread) for thread, start, end in settings.collections),
    )


def _write_device(trace: Trace, out: _Writer) -> None:
    tasks = list(enumerate(trace.of("kernel", "collective", "copy") + trace.of("device range")))
    out.table(
        "TASK",
        "startNs, endNs, deviceId, streamId, connectionId, globalTaskId, taskType",
        (
            (e.start, e.end, e.pid, e.tid, e.args["correlation"], task, out.id_of(e.kind.upper()))
            for task, e in tasks
        ),
    )
    out.table(
        "COMPUTE_TASK_INFO",
        "globalTaskId, name, opType, inputShapes, inputDataTypes, inputFormats, outputShapes, "
        "outputDataTypes, outputFormats",
        (
            (
                task,
                *map(out.id_of, (e.name, _tables.type_of(e), *map(e.args.get, _tables.OPERANDS))),
            )
            for task, e in tasks
            if e.kind == "kernel"
        ),
    )
    out.table(
        "COMMUNICATION_OP",
        "startNs, endNs, deviceId, connectionId, opName, groupName",
        (
            (
                *(e.start, e.end, e.pid, e.args["correlation"]),
                *map(out.id_of, (e.name, e.args["Process Group Name"])),
            )
            for e in trace.of("collective")
        ),
    )
    rank = -1 if trace.settings.rank is None else trace.settings.rank
    devices = sorted({event.pid for _, event in tasks}) or [-1]
    out.table("RANK_DEVICE_MAP", "rankId, deviceId", ((rank, device) for device in devices))


def _memory_state(event: Event | None) -> tuple[int | None, ...]:
    if event is None:
        return None, None, None
    return event.start, event.args["Total Allocated"], event.args["Total Reserved"]


def _write_memory(trace: Trace, out: _Writer) -> None:
    out.table(
        "MEMORY_RECORD",
        "component, timestamp, totalAllocated, totalReserved, deviceId",
        (
            (out.id_of("PTA"), *_memory_state(event), event.args["Device Id"])
            for event in _tables.device_memory_events(trace)
        ),
    )
    out.table(
        "OP_MEMORY",
        "name, size, allocationTime, allocationTotalAllocated, allocationTotalReserved, "
        "releaseTime, releaseTotalAllocated, releaseTotalReserved, duration, deviceId",
        (
            (
                out.id_of(allocated.operator.name if allocated and allocated.operator else None),
                first.args["Bytes"],
                *_memory_state(allocated),
                *_memory_state(released),
                allocated and released and released.start - allocated.start,
                first.args["Device Id"],
            )
            for allocated, released in _tables.block_lifetimes(trace)
            if (first := allocated or released)
        ),
    )


def _write_steps(trace: Trace, out: _Writer) -> None:
    times = (
        "computing communication_not_overlapped overlapped communication free stage bubble "
        "communication_not_overlapped_and_exclude_receive preparing"
    )
    out.table(
        "StepTraceTime",
        "deviceId, step TEXT, " + ", ".join(f"{name} NUMERIC" for name in times.split()),
        (
            (device, step, *(ns / 1e6 for ns in row))
            for device, step, row in _tables.step_times(trace)
        ),
    )


def write_databases(trace: Trace, metadata: dict[str, Any], folder: Path) -> None:
    """Write both databases into the folder, replacing any that are there."""
    settings = trace.settings
    all_metadata = metadata | {
        "timed_on": settings.timed_on,
        "not_collected": settings.not_collected,
    }
    rank = "" if settings.rank is None else f"_{settings.rank}"
    files = {
        f"ascend_pytorch_profiler{rank}.db": [_write_host, _write_device, _write_memory],
        "analysis.db": [_write_steps],
    }
    for name, parts in files.items():
        (folder / name).unlink(missing_ok=True)
        with closing(sqlite3.connect(folder / name)) as connection, connection:
            connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
            out = _Writer(connection)
            out.table(
                "META_DATA",
                "name TEXT, value TEXT",
                (
                    (key, v if isinstance(v, str) else json.dumps(v))
                    for key, v in all_metadata.items()
                ),
            )
            for write in parts:
                write(trace, out)
            strings = ((number, text) for text, number in out.strings.items())
            out.table("STRING_IDS", "id INTEGER PRIMARY KEY, value TEXT", strings)
