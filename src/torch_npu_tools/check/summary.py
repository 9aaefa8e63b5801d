"""Renders a short summary of the report for the terminal."""

import os
from itertools import groupby
from pathlib import Path

from torch_npu_tools.check.kinds import KINDS, SEVERITIES
from torch_npu_tools.check.report import Row, counted, is_problem, size

_MAX_ROWS_PER_KIND = 5
_MAX_DETAIL_LENGTH = 240


def printable(text: str) -> str:
    """Escape control characters and invalid UTF-8, which names from the script may contain."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def sentence(text: str) -> str:
    """Return the text with a full stop, which an exception's message may lack."""
    text = text.strip()
    return text if text.endswith((".", "!", "?")) or not text else f"{text}."


def location(row: Row) -> str:
    """Return a row's `file:line`, relative to the working directory if the file lies in it."""
    if not row["file"]:
        return "(no line)"
    file = row["file"].removeprefix(os.path.join(os.getcwd(), ""))
    if row.get("cell"):
        return f"{file}, cell {row['cell']}, line {row['line']}"
    return f"{file}:{row['line']}" if row["line"] else str(file)


def library_frame(library: Row) -> str:
    """Describe a library's frame, with its path inside the folder of installed packages."""
    file = library["file"].rpartition("-packages/")[2]
    return f"{location(library | {'file': file})} in {library['function']}"


def constants(launch: Row) -> str:
    """Return the `tl.constexpr` arguments of a Triton kernel's launch, such as "with BLOCK=64"."""
    values = ", ".join(f"{name}={value}" for name, value in launch["constants"].items())
    return values and f"with {values}"


def launch_site(launch: Row) -> str:
    """Describe where a Triton kernel was launched, and with which constants."""
    return f"{location(launch)} {constants(launch)}".strip()


def by_severity(report: Row) -> dict[str, list[Row]]:
    """Return the findings of each severity that has any, from the worst."""
    groups = {name: [r for r in report["findings"] if r["severity"] == name] for name in SEVERITIES}
    return {name: rows for name, rows in groups.items() if rows}


def verdict(report: Row) -> str:
    """Return the report's headline, with the number of problems and the chip."""
    count = sum(map(is_problem, report["findings"]))
    problems = counted(count, "problem") if count else "No problems"
    return f"{problems} on an emulated {report['chip']}"


def peak(use: Row, capacity: int) -> str:
    """Describe the peak memory use of one device."""
    used = use["peak_allocated"]
    return (
        f"npu:{use['device']} peaks at {size(used)} of {size(capacity)} ({used / capacity:.0%}), "
        f"at {location(use['peak_at'])}. The allocator reserves {size(use['peak_reserved'])}."
    )


def notes(report: Row) -> list[str]:
    """Return the caveats that apply to this run."""
    found = []
    if report["stopped"]:
        steps = counted(report["step_limit"], "optimizer step")
        found.append(f"It was stopped after {steps}, so what follows training was not run.")
    elif report["step_limit"] and not report["steps"]:
        found.append("--steps had no effect, since no torch.optim.Optimizer took a step.")
    if report["changes_discarded"]:
        found.append("The script's changes to files were discarded.")
    if report["transfer"]:
        found.append("It ran as a CUDA script: on a card, set TORCH_TRANSFER_TO_NPU=1.")
    if vendor := report["vendor"]:
        found.append(f"It also ran under the vendor's torch_npu {vendor['version']}.")
    return [*found, *report["unknown"]]


def _kind_lines(rows: list[Row]) -> list[str]:
    """Describe findings of one kind. Advice that the next one shares is given once, after both."""
    shown = rows[:_MAX_ROWS_PER_KIND]
    lines = [f"  {KINDS[rows[0]['kind']].title}{' (allowed)' if rows[0]['allowed'] else ''}"]
    for row, following in zip(shown, [*shown[1:], None], strict=True):
        detail = row["detail"]
        if len(detail) > _MAX_DETAIL_LENGTH:
            detail = f"{detail[:_MAX_DETAIL_LENGTH]}..."
        lines.append("    " + printable(f"{location(row)}: {row['name']}: {detail}"))
        context = [f"in {row['module']}"] if row["module"] else []
        context += [f"at {library_frame(row['library'])}"] if row["library"] else []
        context += [f"launched at {launch_site(row['launch'])}"] if row.get("launch") else []
        if context:
            lines.append("      " + printable(", ".join(context)))
        if following is None or following["advice"] != row["advice"]:
            lines.append("      -> " + printable(row["advice"]))
    if len(rows) > len(shown):
        lines.append(f"    and {len(rows) - len(shown)} more")
    return lines


def render(report: Row, folder: Path) -> str:
    """Return the summary. `folder` is where the full report was written."""
    lines = ["", verdict(report)]
    for severity, rows in by_severity(report).items():
        lines += ["", f"{SEVERITIES[severity]} ({len(rows)})"]
        for _, same_kind in groupby(rows, key=lambda row: row["kind"]):
            lines += _kind_lines(list(same_kind))
    closing = [*(peak(use, report["capacity"]) for use in report["memory"]), *notes(report)]
    closing.append(f"Full report: {folder / 'report.html'}, report.json and report.sarif")
    return "\n".join([*lines, "", *map(printable, closing)])
