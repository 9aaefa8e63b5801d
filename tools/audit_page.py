"""Generate docs/audit.md from the emulator's ledgers and limits."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "emulator/codegen"))

from ledger import FUNCTION_PARTS, OPERATOR_PARTS, Row, read_ledger  # noqa: E402
from operator_limits import FAMILIES, read_limits  # noqa: E402

PAGE = ROOT / "docs/audit.md"
LIBRARIES = {"runtime": "runtime", "handles": "opapi", "HCCL": "hccl"}

INTRODUCTION = """# Where a card differs from PyTorch

The emulator's limits and flaws come from reading CANN's public source. This page says what was
read, what a card does differently from PyTorch, and what is only assumed. The reading was done by
models, and **none of it was checked on a card**. [cann-cases.md](cann-cases.md) and
[vendor-check.md](vendor-check.md) describe the two independent checks.

`make docs` writes this page from the [ledgers](../emulator/ops/README.md#the-ledger), which name
the files for each entry.
"""
DIFFERENCES = """
## Differences under the vendor's wheel

Unless a row says otherwise, the emulator does the same, so that the vendor's wheel and direct calls
of CANN show it without a card. The last column says what this package does instead.
"""
ASSUMPTIONS = """
## What the emulator assumes

For these entries the source is closed, older than the emulated release, or unclear.
"""
TOTALS = """
## What was read

An entry is an aclnn operator. The emulator also has those that only the vendor's wheel calls. Most
of the A2's and the 310P's kernels are closed even where the first phase is public, so their
rounding and their own limits are unknown. For many entries the tiling that was read is therefore
the 950's. Of a tiling, its checks and its workspace were read, and of a page, its constraints. "AI
CPU" counts the entries that run on that slow unit for some arguments, which a
[trace](emulator.md#traces) marks.
"""
PROVENANCE = """
No source of ops-transformer's 9.1 release was available. Its commit c29bc106 is from November 2025.
Its other commits, of which c32ce526 belongs to 9.0, were read in third parties' forks, and so was
hcomm.
"""


def markdown_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |\n"

    names = list(header)
    return f"\n{line(names)}{'|---' * len(names)}|\n{''.join(map(line, rows))}"


def entry_list(names: list[str]) -> str:
    """Leave out an in-place entry whose plain form is listed."""
    kept = [name for name in names if name[:7] != "Inplace" or name[7:] not in names]
    return ", ".join(f"`{name}`" for name in kept)


def notes(ledgers: dict[str, dict[str, Row]], keys: tuple[str, ...], header: list[str]) -> str:
    """Return a table for each family, with a row for each distinct note."""
    text = ""
    for family, ledger in ledgers.items():
        entries = defaultdict(list)
        for name, row in ledger.items():
            if keys[0] in row.notes:
                entries[tuple(row.notes.get(key, "") for key in keys)].append(name)
        if entries:
            rows = ([entry_list(names), *texts] for texts, names in entries.items())
            text += f"\n**{family}**\n{markdown_table(header, rows)}"
    return text


def operator_totals(ledgers: dict[str, dict[str, Row]]) -> str:
    rows = []
    for family, ledger in ledgers.items():
        limits = read_limits(*sorted(ROOT.glob(f"emulator/ops/{family}/*.ini"))).values()
        parts = Counter(
            (part, "read" if row.was_read(part) else row.parts[part])
            for row in ledger.values()
            for part in OPERATOR_PARTS
        )
        rows.append(
            {
                "Entries": len(ledger),
                "First phase read": parts["first phase", "read"],
                "Tiling read": parts["tiling", "read"],
                "Tiling closed": parts["tiling", "closed"],
                "Tiling not read": parts["tiling", "unread"],
                "Page read": parts["page", "read"],
                "AI CPU": sum("AI CPU when" in entry.conditions for entry in limits),
                "Not on every chip": sum(set(entry.chips) != set(FAMILIES) for entry in limits),
            }
        )
    lines = [[family, *row.values()] for family, row in zip(ledgers, rows, strict=True)]
    total = ["**All**", *(sum(row[column] for row in rows) for column in rows[0])]
    return markdown_table(["Family", *rows[0]], [*lines, total])


def source_totals(rows: Iterable[Row]) -> str:
    files = {source for row in rows for source in row.sources()}
    counts = Counter((file.repository, file.release) for file in files)
    lines = ([*key, count] for key, count in sorted(counts.items()))
    return markdown_table(["Repository", "Release or commit", "Files"], lines)


def table() -> str:
    """Return the page's text."""
    folders = sorted({path.parent for path in ROOT.glob("emulator/ops/*/*.ledger")})
    operators = {folder.name: read_ledger(folder, OPERATOR_PARTS) for folder in folders}
    functions = {
        name: read_ledger(ROOT / "emulator" / folder, FUNCTION_PARTS)
        for name, folder in LIBRARIES.items()
    }
    everything = operators | functions
    function_counts = (
        [name, len(ledger), sum(row.was_read("source") for row in ledger.values())]
        for name, ledger in functions.items()
    )
    return "".join(
        [
            INTRODUCTION,
            TOTALS,
            operator_totals(operators),
            markdown_table(["Other functions", "Count", "Source read"], function_counts),
            source_totals(row for ledger in everything.values() for row in ledger.values()),
            PROVENANCE,
            DIFFERENCES,
            notes(everything, ("differs", "workaround"), ["Entries", "On a card", "This package"]),
            ASSUMPTIONS,
            notes(everything, ("assumed",), ["Entries", "Assumption"]),
        ]
    )
