"""The temporary folder in which the script's processes write what they find.

Each process has files that start with PID-RANDOM:

    .jsonl    lines of [section, key, row]. A row updates the one with its key; null withdraws it.
    .N.fault  a kernel that failed, as csrc/stream/fault_files.h describes
    .crash    empty, or what Python's faulthandler wrote

A process that cannot write one of them deletes the file "complete".
"""

import json
import linecache
import re
import site
import sysconfig
import time
from collections import defaultdict
from pathlib import Path

from torch_npu_tools.check.report import NOWHERE, Row, finding

_SECONDS_FOR_STRAGGLERS = 5


def prepare(folder: Path) -> None:
    (folder / "complete").touch()


def _place(file: str, line: str) -> Row:
    source = linecache.getline(file, int(line)).strip()
    return {"file": file, "line": int(line), "source": source}


def _read_journal(path: Path) -> Row:
    sections: dict[str, dict[str, Row]] = defaultdict(dict)
    # A process that is killed while it writes leaves a last line without an end.
    for line in path.read_text().split("\n")[:-1]:
        section, key, row = json.loads(line)
        earlier = sections[section].pop(key, {})
        if row is not None:
            sections[section][key] = earlier | row
    record: Row = {name: [*sections[name].values()] for name in ("findings", "memory", "operators")}
    for row in ({"steps": 0, "raised": False}, *sections["process"].values()):
        record |= row
    return record


def _fault(path: Path) -> Row:
    name, _, launch = path.read_text(errors="replace").partition("\n")
    file, _, line = launch.rpartition(":")
    place = _place(file, line) if file else NOWHERE
    return finding("error", name or "a kernel", "It failed on the NPU.", place)


def _crash(path: Path) -> Row:
    text = path.read_text(errors="replace")
    cause = text.partition("\n")[0].removeprefix("Fatal Python error: ")
    libraries = sysconfig.get_path("stdlib"), *site.getsitepackages(), "<"
    frames = re.findall(r'File "(.*)", line (\d+)', text)  # the innermost comes first
    place = next(
        (_place(*frame) for frame in frames if not frame[0].startswith(libraries)), NOWHERE
    )
    return finding("error", "crash", f"A process crashed: {cause}.", place)


def _is_running(pid: int) -> bool:
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except OSError:
        return False
    return state not in (b"Z", b"X")


def _stragglers(folder: Path) -> list[int]:
    """The processes that have used the NPU and outlive the script by more than a moment."""
    records = map(_read_journal, folder.glob("*.jsonl"))
    pids = sorted({use["pid"] for record in records for use in record["memory"]})
    deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
    while (pids := list(filter(_is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return pids


def read(folder: Path) -> tuple[list[Row], list[Row]]:
    """Return a record for each process, and the failures that are in none of them."""
    detail = "A process that uses the NPU outlived the script, which must wait for it."
    failures = [finding("error", "still running", detail) for _ in _stragglers(folder)]
    failures += map(_fault, sorted(folder.glob("*.fault")))
    failures += [_crash(path) for path in sorted(folder.glob("*.crash")) if path.stat().st_size]
    records = [_read_journal(path) for path in sorted(folder.glob("*.jsonl"))]
    if not (folder / "complete").exists():
        detail = f"A process could not write its findings to {folder}. Is that disk full?"
        failures.append(finding("error", "findings lost", detail))
    return records, failures
