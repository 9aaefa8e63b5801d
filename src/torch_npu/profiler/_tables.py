"""Writes the CSV summaries of a recording, with the vendor's file and column names."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from torch_npu.profiler._trace import NPU_DEVICE_TYPE, Event, Trace, microseconds

Rows = Iterator[list[Any]]  # The first row is the header.

OPERANDS = [
    f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")
]


def _us(nanoseconds: int) -> Decimal:
    return Decimal(microseconds(max(nanoseconds, 0)))


def _totals(event: Event | None) -> list[float | None]:
    keys = ("Total Allocated", "Total Reserved")
    return [event.args[key] / 2**20 if event else None for key in keys]


def type_of(work: Event) -> str:
    """Return the operator's type: its name without "aclnn", and without a transfer's ranks."""
    return work.name.removeprefix("aclnn").split(" ")[0] if work.kind != "copy" else "MEMCPY"


def input_shapes(operator: Event) -> str:
    return ";".join(",".join(map(str, dims)) for dims in operator.args.get("Input Dims", []))


def device_memory_events(trace: Trace) -> list[Event]:
    return [event for event in trace.of("memory") if event.args["Device Type"] == NPU_DEVICE_TYPE]


def block_lifetimes(trace: Trace) -> list[tuple[Event | None, Event | None]]:
    """Return each block's allocation and free events. One outside the recording is None."""
    lifetimes: list[tuple[Event | None, Event | None]] = []
    held: dict[tuple[int, int], int] = {}
    for event in device_memory_events(trace):
        block = event.args["Device Id"], event.args["Addr"]
        if event.args["Bytes"] > 0:
            held[block] = len(lifetimes)
            lifetimes.append((event, None))
        elif (index := held.pop(block, None)) is not None:
            lifetimes[index] = lifetimes[index][0], event
        else:
            lifetimes.append((None, event))
    return lifetimes


def _kernel_details(trace: Trace) -> Rows:
    places = ["Step Id", "Device_id", "Task ID", "Stream ID"]
    times = ["Start Time(us)", "Duration(us)", "Wait Time(us)"]
    yield [*places, "Name", "Type", "Accelerator Core", *times, *OPERANDS, "Operator"]
    free_since: dict[tuple[int, int], int] = {}
    for task, work in enumerate(trace.of("kernel", "collective", "copy")):
        wait = work.start - free_since.get((work.pid, work.tid), work.start)
        free_since[work.pid, work.tid] = work.end
        if work.kind != "copy":
            yield [
                *(trace.step_of(work), work.pid, task, work.tid, work.name, type_of(work)),
                _core_of(work),
                *map(_us, (work.start, work.duration, wait)),
                *(work.args.get(key) for key in OPERANDS),
                work.operator and work.operator.name,
            ]


def _core_of(work: Event) -> str:
    """Return the core type. CANN's public interface does not report it for a kernel."""
    return "COMMUNICATION" if work.kind == "collective" else "N/A"


def _task_time(trace: Trace) -> Rows:
    names = ["Device_id", "kernel_name", "kernel_type", "stream_id", "task_id"]
    yield [*names, "task_time(us)", "task_start(us)", "task_stop(us)"]
    for task, work in enumerate(trace.of("kernel", "collective", "copy")):
        times = map(_us, (work.duration, work.start, work.end))
        yield [work.pid, work.name, work.kind.upper(), work.tid, task, *times]


def _operator_details(trace: Trace) -> Rows:
    times = [f"{on} {part} Duration(us)" for on in ("Host", "Device") for part in ("Self", "Total")]
    yield ["Name", "Input Shapes", "Call Stack", *times]
    for op in trace.of("operator"):
        spent = map(_us, (op.host_self, op.duration, op.device_self, op.device_total))
        yield [op.name, input_shapes(op), ";\n".join(op.stack), *spent]


def _group_by_total_time(durations: Iterable[tuple[Any, int]]) -> list[tuple[Any, list[int]]]:
    groups = defaultdict(list)
    for key, duration in durations:
        groups[key].append(duration)
    return sorted(groups.items(), key=lambda group: -sum(group[1]))


def _op_statistic(trace: Trace) -> Rows:
    columns = [f"{what} Time(us)" for what in ("Total", "Min", "Avg", "Max")]
    yield ["Device_id", "OP Type", "Core Type", "Count", *columns, "Ratio(%)"]
    groups = _group_by_total_time(
        ((work.pid, type_of(work), _core_of(work)), work.duration) for work in trace.of("kernel")
    )
    busy: defaultdict[int, int] = defaultdict(int)
    for key, times in groups:
        busy[key[0]] += sum(times)
    for key, times in groups:
        spread = map(_us, (sum(times), min(times), sum(times) // len(times), max(times)))
        yield [*key, len(times), *spread, round(100 * sum(times) / max(busy[key[0]], 1), 3)]


def _api_statistic(trace: Trace) -> Rows:
    yield ["Level", "API Name", "Time(us)", "Count", "Avg(us)", "Min(us)", "Max(us)", "Variance"]
    for name, times in _group_by_total_time(
        (call.name, call.duration) for call in trace.of("launch")
    ):
        mean = sum(times) / len(times)
        variance = sum((time - mean) ** 2 for time in times) / len(times) / 1e6
        spread = map(_us, (round(mean), min(times), max(times)))
        level = "communication" if name.startswith("hccl:") else "acl"
        yield [level, name, _us(sum(times)), len(times), *spread, round(variance, 3)]


def _busy_time(work: Iterable[Event]) -> int:
    """Return the time during which at least one event runs. They must be sorted by start."""
    total = reached = 0
    for event in work:
        total += max(event.end - max(event.start, reached), 0)
        reached = max(reached, event.end)
    return total


def step_times(trace: Trace) -> Iterator[tuple[int, int | None, list[int]]]:
    """Yield each device and step with its times, in the column order of step_trace_time.csv."""
    starts = {number: start for number, start, _ in trace.settings.steps}
    steps = defaultdict(list)
    for event in trace.of("kernel", "collective"):
        steps[event.pid, trace.step_of(event)].append(event)
    for (device, step), work in steps.items():
        stage = max(event.end for event in work) - work[0].start
        busy = _busy_time(work)
        computing = _busy_time(event for event in work if event.kind == "kernel")
        communication = _busy_time(event for event in work if event.kind == "collective")
        receiving = [event for event in work if event.name.startswith("hccl:recv")]
        bubble = _busy_time(receiving)
        exposed = busy - computing
        other = busy - _busy_time(
            e for e in work if e.kind == "kernel" or e.name.startswith("hccl:recv")
        )
        preparing = max(work[0].start - starts[step], 0) if step is not None else 0
        times = [computing, exposed, communication - exposed, communication, stage - busy]
        yield device, step, [*times, stage - bubble, bubble, other, preparing]


def _step_trace_time(trace: Trace) -> Rows:
    yield [
        *("Device_id", "Step", "Computing", "Communication(Not Overlapped)", "Overlapped"),
        *("Communication", "Free", "Stage", "Bubble"),
        *("Communication(Not Overlapped and Exclude Receive)", "Preparing"),
    ]
    for device, step, times in step_times(trace):
        yield [device, step, *map(_us, times)]


def _operator_memory(trace: Trace) -> Rows:
    moments = ("Allocation", "Release")
    totals = [f"{at} Total {what}(MB)" for at in moments for what in ("Allocated", "Reserved")]
    times = ["Allocation Time(us)", "Release Time(us)", "Duration(us)"]
    yield ["Name", "Size(KB)", *times, *totals, "Device Type"]
    for allocated, released in block_lifetimes(trace):
        first = allocated or released
        assert first is not None
        yield [
            allocated and allocated.operator and allocated.operator.name,
            first.args["Bytes"] / 1024,
            allocated and _us(allocated.start),
            released and _us(released.start),
            allocated and released and _us(released.start - allocated.start),
            *_totals(allocated),
            *_totals(released),
            f"NPU:{first.args['Device Id']}",
        ]


def _memory_record(trace: Trace) -> Rows:
    yield ["Component", "Timestamp(us)", "Total Allocated(MB)", "Total Reserved(MB)", "Device Type"]
    for event in device_memory_events(trace):
        yield ["PTA", _us(event.start), *_totals(event), f"NPU:{event.args['Device Id']}"]


def _escape_formula(cell: Any) -> Any:
    """Prefix an apostrophe to a cell that a spreadsheet would run as a formula, even if quoted."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_tables(trace: Trace, folder: Path) -> None:
    """Write a CSV file for each table that the recording's settings call for."""
    settings = trace.settings
    tables = []
    if settings.host:
        tables += [_operator_details]
    if settings.device:
        tables += [_kernel_details, _task_time, _op_statistic, _api_statistic, _step_trace_time]
    if settings.profile_memory:
        tables += [_operator_memory, _memory_record]
    for table in tables:
        path = folder / f"{table.__name__.removeprefix('_')}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            writer, rows = csv.writer(file), table(trace)
            writer.writerow([*next(rows), "Timed On"])
            writer.writerows([*map(_escape_formula, row), settings.timed_on] for row in rows)
