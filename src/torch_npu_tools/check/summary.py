"""Renders a short summary of the report for the terminal."""

import os
from pathlib import Path

from torch_npu_tools.check.kinds import KINDS
from torch_npu_tools.check.report import Row, size

_MAX_ROWS_PER_KIND = 5
_MAX_DETAIL_LENGTH = 240


def printable(text: str) -> str:
    """Escape control characters and invalid UTF-8, which names from the script may contain."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))


def location(row: Row) -> str:
    """Return a row's `file:line`, relative to the working directory if the file lies in it."""
    if not row["file"]:
        return "(no line)"
    return f"{row['file'].removeprefix(os.path.join(os.getcwd(), ''))}:{row['line']}"


def verdict(report: Row) -> str:
    """Return the report's headline, with the number of problems and the chip."""
    count = len(report["findings"])
    problems = f"{count or 'No'} problem{'' if count == 1 else 's'}"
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
    transfer_note = "It ran as a CUDA script: on a card, set TORCH_TRANSFER_TO_NPU=1."
    discarded = ["The script's changes to files were discarded."] if report["sizes_only"] else []
    return [*report["unknown"], *discarded, *([transfer_note] if report["transfer"] else [])]


def render(report: Row, folder: Path) -> str:
    """Return the summary. `folder` is where the full report was written."""
    lines = ["", verdict(report)]
    for kind, (title, _, advice) in KINDS.items():
        rows = [row for row in report["findings"] if row["kind"] == kind]
        if rows:
            lines += ["", f"{title}{' (allowed)' if rows[0]['allowed'] else ''}. {advice}"]
        for row in rows[:_MAX_ROWS_PER_KIND]:
            text = f"{location(row)}: {row['name']}: {row['detail'][:_MAX_DETAIL_LENGTH]}"
            lines.append(f"  {printable(text)}")
        if len(rows) > _MAX_ROWS_PER_KIND:
            lines.append(f"  and {len(rows) - _MAX_ROWS_PER_KIND} more")
    lines += ["", *(printable(peak(use, report["capacity"])) for use in report["memory"])]
    lines += [*notes(report), printable(f"Full report: {folder / 'report.html'} and report.json")]
    return "\n".join(lines)
