"""Merges the records of the script's processes into one report. docs/check.md has its format."""

from contextlib import suppress
from functools import cache
from typing import Any

from torch_npu_tools.check import notebook
from torch_npu_tools.check.errors import CannotCheck
from torch_npu_tools.check.kinds import ADVICE, KINDS, SEVERITIES

Row = dict[str, Any]

VERSION = 2
_MAX_OPERATORS = 20
_MAX_KERNEL_NAMES = 5
_FLOPS_PER_BYTE = 200  # Roughly a training chip's ratio of compute to memory bandwidth.
NO_LOCATION = {"file": "", "line": 0, "source": ""}
ALLOWABLE = [kind for kind in KINDS if kind != "error"]
# With these a launcher only repeats that one of its workers failed.
LAUNCHER_ERRORS = ("ChildFailedError", "ProcessRaisedException")

_UNKNOWN = ["A card also needs memory for CANN, HCCL and larger workspaces."]
_UNKNOWN_WITHOUT_KERNELS = [
    "Values read as zero, so a branch or loop that depends on them may differ.",
    "Shapes that depend on values take their maximum.",
]


def size(count: float, units: str = "B KiB MiB GiB TiB PiB", base: int = 1024) -> str:
    """Format a count with the largest of the units that keeps it at 1 or more."""
    *smaller, largest = units.split()
    for unit in smaller:
        if count < base:
            return f"{count:.4g} {unit}"
        count /= base
    return f"{count:.4g} {largest}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 step" or "2,000 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ending(status: int) -> str:
    """Describe how a process with this exit status ended."""
    return f"by signal {-status}" if status < 0 else f"with status {status}"


def identity(row: Row) -> tuple[Any, ...]:
    """Return what the rows that are merged into one have in common."""
    # One line, such as `trainer.train()`, may reach many lines of a library.
    library = row.get("library") or NO_LOCATION
    return row.get("kind"), row["name"], row["file"], row["line"], library["file"], library["line"]


def mildness(row: Row) -> int:
    """Return 0 for a finding of the worst severity, and more for a milder one."""
    return list(SEVERITIES).index(row.get("severity") or KINDS[row["kind"]].severity)


def is_problem(row: Row) -> bool:
    """Return whether a finding of the report fails the check."""
    return not row["allowed"] and row["severity"] != ADVICE


def _merged(rows: list[Row], sums: tuple[str, ...]) -> list[Row]:
    """Merge the rows for the same source line, such as those of a job's ranks, adding up `sums`."""
    merged: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        total = merged.setdefault(identity(row), row | dict.fromkeys(sums, 0))
        total.update({name: total[name] + row[name] for name in sums})
    return list(merged.values())


def _costliest(records: list[Row]) -> list[Row]:
    rows = [row for record in records for row in record["operators"]]
    rows = _merged(rows, ("calls", "launches", "flops", "bytes"))
    costs = [max(row["bytes"], row["flops"] / _FLOPS_PER_BYTE) for row in rows]
    total = sum(costs) or 1
    rows = [row | {"share": cost / total} for row, cost in zip(rows, costs, strict=True)]
    return sorted(rows, key=lambda row: -row["share"])[:_MAX_OPERATORS]


def finding(
    kind: str,
    name: str,
    detail: str,
    location: Row = NO_LOCATION,
    severity: str = "",
    advice: str = "",
) -> Row:
    """Return a row of the report's `findings`."""
    row = {"kind": kind, "name": name, "detail": detail, "count": 1}
    return row | {"severity": severity, "advice": advice} | location


def _completed(row: Row) -> Row:
    kind = KINDS[row["kind"]]
    defaults: Row = {"severity": kind.severity, "advice": kind.advice, "module": ""}
    defaults |= dict.fromkeys(("library", "launch"))
    return row | {key: row.get(key) or value for key, value in defaults.items()}


@cache
def _cell_lines(path: str) -> dict[int, list[str]]:
    with suppress(CannotCheck, OSError):  # The script may have changed or removed it.
        return {cell.number: cell.lines for cell in notebook.code_cells(path)}
    return {}


def _with_cell(location: Row) -> Row:
    """Add `cell` to a location, and in a notebook take the source as the user wrote it."""
    file, cell = notebook.split_file(location["file"])
    lines = _cell_lines(file).get(cell, []) if cell else []
    line = location["line"]
    source = lines[line - 1].strip() if 0 < line <= len(lines) else location["source"]
    return location | {"file": file, "cell": cell, "source": source}


def _final(findings: list[Row], allowed: list[str]) -> list[Row]:
    """Return the findings complete, merged, and with the worst first."""
    if any(row["kind"] == "error" and row["name"] not in LAUNCHER_ERRORS for row in findings):
        findings = [row for row in findings if row["name"] not in LAUNCHER_ERRORS]
    # A merged row keeps the severity and the words of the first of its rows.
    rows = _merged(sorted(map(_completed, findings), key=mildness), ("count",))
    rows = [_with_cell(row) | {"allowed": row["kind"] in allowed} for row in rows]
    rows = [row | {"launch": row["launch"] and _with_cell(row["launch"])} for row in rows]
    kinds = list(KINDS)
    rows.sort(key=lambda row: (row["file"], row["cell"] or 0, row["line"]))
    return sorted(rows, key=lambda row: (mildness(row), kinds.index(row["kind"])))


def _unjudged_kernels(records: list[Row]) -> list[str]:
    """Say which checks of Triton kernels were left out, with a sentence for each reason."""
    kernels: dict[str, set[str]] = {}
    for row in (row for record in records for row in record["unjudged"]):
        kernels.setdefault(row["reason"], set()).add(row["kernel"])
    sentences = []
    for reason, names in sorted(kernels.items()):
        listed = ", ".join(sorted(names)[:_MAX_KERNEL_NAMES])
        listed += ", ..." if len(names) > _MAX_KERNEL_NAMES else ""
        sentences.append(
            f"{counted(len(names), 'Triton kernel')} ({listed}) could not be checked for overflows "
            f"of on-chip buffers, refused operations and loops over single elements. {reason}"
        )
    return sentences


def combine(
    setup: Row, status: int, records: list[Row], failures: list[Row], allowed: list[str]
) -> Row:
    """Return the content of report.json, including the command's exit status."""
    findings = [row for record in records for row in record["findings"]] + failures
    memory = [use for record in records for use in record["memory"]]
    memory.sort(key=lambda use: use["device"])
    if status != 0 and not any(record["raised"] for record in records):
        findings.append(finding("error", "exit", f"The script ended {ending(status)}."))
    elif status == 0 and not memory:
        advice = "For a CUDA script, try --transfer. A command must use a Python with this package."
        findings.append(finding("error", "no device", "No process used the NPU.", advice=advice))

    findings = _final(findings, allowed)
    failed = status != 0 or any(row["kind"] == "error" for row in findings)
    return {
        "format": "torch-npu-check",
        "version": VERSION,
        **setup,
        "script_status": status,
        "exit_status": 3 if failed else int(any(map(is_problem, findings))),
        "steps": max((record["steps"] for record in records), default=0),
        "findings": findings,
        "memory": [use | {"peak_at": _with_cell(use["peak_at"])} for use in memory],
        "operators": list(map(_with_cell, _costliest(records))),
        "unknown": [
            *setup.get("unknown", []),
            *_unjudged_kernels(records),
            *_UNKNOWN,
            *(_UNKNOWN_WITHOUT_KERNELS if setup["sizes_only"] else []),
        ],
    }
