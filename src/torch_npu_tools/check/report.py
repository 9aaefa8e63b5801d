"""Merges the records of the script's processes into one report. docs/check.md has its format."""

from typing import Any

from torch_npu_tools.check.kinds import ADVICE, KINDS

Row = dict[str, Any]

VERSION = 1
_MAX_OPERATORS = 20
_FLOPS_PER_BYTE = 200  # Roughly a training chip's ratio of compute to memory bandwidth.
NO_LOCATION = {"file": "", "line": 0, "source": ""}
ALLOWABLE = [kind for kind in KINDS if kind != "error"]

_UNKNOWN = ["A card also needs memory for CANN, HCCL and larger workspaces."]
_UNKNOWN_WITHOUT_KERNELS = [
    "Values read as zero, so a branch or loop that depends on them may differ.",
    "Shapes that depend on values take their maximum.",
    "A script that asks the device for its capacity gets 1 TiB.",
]


def size(count: float, units: str = "B KiB MiB GiB TiB PiB", base: int = 1024) -> str:
    """Format a count with the largest of the units that keeps it at 1 or more."""
    *smaller, largest = units.split()
    for unit in smaller:
        if count < base:
            return f"{count:.4g} {unit}"
        count /= base
    return f"{count:.4g} {largest}"


def _merged(rows: list[Row], sums: tuple[str, ...]) -> list[Row]:
    """Merge the rows for the same source line, such as those of a job's ranks, adding up `sums`."""
    merged: dict[tuple[Any, ...], Row] = {}
    for row in rows:
        key = (row.get("kind"), row["name"], row["file"], row["line"])
        total = merged.setdefault(key, row | dict.fromkeys(sums, 0))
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
    defaults = {"severity": kind.severity, "advice": kind.advice, "module": "", "library": None}
    return row | {key: row.get(key) or value for key, value in defaults.items()}


def combine(
    setup: Row, status: int, records: list[Row], failures: list[Row], allowed: list[str]
) -> Row:
    """Return the content of report.json, including the command's exit status."""
    findings = [row for record in records for row in record["findings"]] + failures
    memory = [use for record in records for use in record["memory"]]
    memory.sort(key=lambda use: use["device"])
    for use in memory:
        use["excess"] = max(0, use["peak_allocated"] - setup["capacity"])
        if use["excess"]:
            detail = f"The peak exceeds the capacity by {size(use['excess'])}."
            findings.append(finding("memory", f"npu:{use['device']}", detail, use["peak_at"]))
    if status != 0 and not any(record["raised"] for record in records):
        ending = f"by signal {-status}" if status < 0 else f"with status {status}"
        findings.append(finding("error", "exit", f"The script ended {ending}."))
    elif status == 0 and not memory:
        detail = "No process used the NPU. For a CUDA script, try --transfer."
        findings.append(finding("error", "no device", detail))

    findings = list(map(_completed, findings))
    findings = [row | {"allowed": row["kind"] in allowed} for row in _merged(findings, ("count",))]
    findings.sort(key=lambda row: (list(KINDS).index(row["kind"]), row["file"], row["line"]))
    failed = status != 0 or any(row["kind"] == "error" for row in findings)
    passes = all(row["allowed"] or row["severity"] == ADVICE for row in findings)
    return {
        "format": "torch-npu-check",
        "version": VERSION,
        **setup,
        "script_status": status,
        "exit_status": 3 if failed else int(not passes),
        "steps": max((record["steps"] for record in records), default=0),
        "findings": findings,
        "memory": memory,
        "operators": _costliest(records),
        "unknown": _UNKNOWN + (_UNKNOWN_WITHOUT_KERNELS if setup["sizes_only"] else []),
    }
