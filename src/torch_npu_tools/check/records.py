"""Reads the temporary folder in which the script's processes record their findings.

Each process writes files whose names start with PID-RANDOM:

    .jsonl    lines of [section, key, row]. A row updates the one with its key; null deletes it.
    .N.fault  a kernel that failed, as csrc/stream/fault_files.h describes
    .crash    empty, or the output of Python's faulthandler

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

from torch_npu_tools.check.report import NO_LOCATION, Row, finding

_SECONDS_FOR_STRAGGLERS = 5


def prepare(folder: Path) -> None:
    """Create the marker file whose absence later means that findings were lost."""
    (folder / "complete").touch()


def _location(file: str, line: str) -> Row:
    source = linecache.getline(file, int(line)).strip()
    return {"file": file, "line": int(line), "source": source}


def _read_journal(path: Path) -> Row:
    sections: dict[str, dict[str, Row]] = defaultdict(dict)
    # Skip a last line that has no newline: its process was killed while writing it.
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
    location = _location(file, line) if file else NO_LOCATION
    return finding("error", name or "a kernel", "It failed on the NPU.", location)


def _crash(path: Path) -> Row:
    text = path.read_text(errors="replace")
    cause = text.partition("\n")[0].removeprefix("Fatal Python error: ")
    libraries = sysconfig.get_path("stdlib"), *site.getsitepackages(), "<"
    frames = re.findall(r'File "(.*)", line (\d+)', text)  # The innermost frame is first.
    location = next(
        (_location(*frame) for frame in frames if not frame[0].startswith(libraries)), NO_LOCATION
    )
    return finding("error", "crash", f"A process crashed: {cause}.", location)


def _is_running(pid: int) -> bool:
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except OSError:
        return False
    return state not in (b"Z", b"X")


def _stragglers(folder: Path) -> list[int]:
    """Return the processes that used the NPU and still run a few seconds after the script ended."""
    records = map(_read_journal, folder.glob("*.jsonl"))
    pids = sorted({use["pid"] for record in records for use in record["memory"]})
    deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
    while (pids := list(filter(_is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return pids


def read(folder: Path) -> tuple[list[Row], list[Row]]:
    """Return each process's record, and the failures that those records do not contain."""
    detail = "A process that uses the NPU outlived the script, which must wait for it."
    failures = [finding("error", "still running", detail) for _ in _stragglers(folder)]
    failures += map(_fault, sorted(folder.glob("*.fault")))
    failures += [_crash(path) for path in sorted(folder.glob("*.crash")) if path.stat().st_size]
    records = [_read_journal(path) for path in sorted(folder.glob("*.jsonl"))]
    if not (folder / "complete").exists():
        detail = f"A process could not write its findings to {folder}. Is that disk full?"
        failures.append(finding("error", "findings lost", detail))
    return records, failures
