"""Merges the records of the script's processes into one report. docs/check.md has its format."""

from typing import Any, NamedTuple

Row = dict[str, Any]

VERSION = 1
_MAX_OPERATORS = 20
_FLOPS_PER_BYTE = 200  # Roughly a training chip's ratio of compute to memory bandwidth.
NO_LOCATION = {"file": "", "line": 0, "source": ""}


class Kind(NamedTuple):
    """How the report presents one kind of finding."""

    title: str
    advice: str


KINDS = {
    "error": Kind("Script failed", "What depends on that point was not checked."),
    "memory": Kind("Memory", "Use a smaller batch, activation checkpoints or sharding."),
    "race": Kind("Stream race", "Order the streams with wait_stream, and call record_stream."),
    "cuda": Kind("CUDA-only call", "Use its equivalent in torch.npu, or call it only on CUDA."),
    "unsupported": Kind("Unsupported API", "Use another formula, or another chip."),
    "fallback": Kind("CPU fallback", "Use another operator or dtype, or call it less often."),
    "vendor": Kind("Not in the vendor's wheel", "It runs on the CPU there, or fails."),
    "dtype": Kind("Refused dtype", "Use a dtype that the operator takes."),
    "float64": Kind("float64", "The cube unit and many operators lack it. Use float32."),
    "sync": Kind("Host synchronization", "Keep the value on the device, and read it less often."),
}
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


def finding(kind: str, name: str, detail: str, location: Row = NO_LOCATION) -> Row:
    """Return a row of the report's `findings`."""
    return {"kind": kind, "name": name, "detail": detail, "count": 1} | location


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

    findings = [row | {"allowed": row["kind"] in allowed} for row in _merged(findings, ("count",))]
    findings.sort(key=lambda row: (list(KINDS).index(row["kind"]), row["file"], row["line"]))
    failed = status != 0 or any(row["kind"] == "error" for row in findings)
    return {
        "format": "torch-npu-check",
        "version": VERSION,
        **setup,
        "script_status": status,
        "exit_status": 3 if failed else int(not all(row["allowed"] for row in findings)),
        "steps": max((record["steps"] for record in records), default=0),
        "findings": findings,
        "memory": memory,
        "operators": _costliest(records),
        "unknown": _UNKNOWN + (_UNKNOWN_WITHOUT_KERNELS if setup["sizes_only"] else []),
    }
