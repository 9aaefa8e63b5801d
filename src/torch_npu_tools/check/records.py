"""Reads the temporary folder in which the script's processes record their findings.

Each process writes files whose names start with PID-RANDOM:

    .jsonl    lines of [section, key, row]. A row updates the one with its key; null deletes it.
    .N.fault  a kernel that failed, as csrc/stream/fault_files.h describes
    .N.cause  why it failed
    .crash    empty, or the output of Python's faulthandler

A Python that cannot be checked writes its path to PID.foreign when it imports torch.

A process that cannot write one of them deletes the file "complete".
"""

import json
import linecache
import os
import re
import site
import sysconfig
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from torch_npu_tools.check.processes import is_running
from torch_npu_tools.check.report import NO_LOCATION, Row, finding

_SECONDS_FOR_STRAGGLERS = 5
_FLAGS = ("raised", "trains", "reached_limit", "halted")
_TRITON_FAULT = re.compile(
    r"Triton kernel (?P<name>\w+), (?P<program>program \(.*?\)), "
    r"(?P<file>.*?):(?P<line>\d+): (?P<problem>.*)"
)


def _location(file: str, line: str) -> Row:
    source = linecache.getline(file, int(line)).strip()
    return {"file": file, "line": int(line), "source": source}


class _Journal:
    """Reads one process's .jsonl file while it grows."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._sections: dict[str, dict[str, Row]] = defaultdict(dict)

    def record(self) -> Row:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            # A last line without a newline is still being written, or its process was killed.
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._offset += len(line) + 1
            section, key, row = json.loads(line)
            earlier = self._sections[section].pop(key, {})
            if row is not None:
                self._sections[section][key] = earlier | row
        record: Row = {"pid": int(self._path.name.partition("-")[0]), "steps": 0}
        record |= dict.fromkeys(_FLAGS, False)
        for name in ("findings", "memory", "operators", "source", "unjudged"):
            record[name] = [*self._sections[name].values()]
        for row in self._sections["process"].values():
            record |= row
        return record


def _fault(path: Path) -> Row:
    name, _, launch = path.read_text(errors="replace").partition("\n")
    file, _, line = launch.rpartition(":")
    location = _location(file, line) if file else NO_LOCATION
    with suppress(OSError):
        cause = path.with_suffix(".cause").read_text(errors="surrogateescape")
        if fault := _TRITON_FAULT.search(cause):
            detail = f"In {fault['program']}, {fault['problem']}"
            row = finding("error", fault["name"], detail, _location(fault["file"], fault["line"]))
            return row | {"launch": location | {"constants": {}}}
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


def _foreign(python: str) -> Row:
    detail = f"{python} imported torch without the adapter under check, so it was not checked."
    advice = "Make the command use the Python that has the adapter, or install it in this one."
    return finding("error", python, detail, advice=advice)


class Records:
    """The folder of one run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._journals: dict[Path, _Journal] = {}
        (folder / "complete").touch()

    def current(self) -> list[Row]:
        """Return what each process has recorded so far."""
        paths = sorted(self._folder.glob("*.jsonl"))
        return [self._journals.setdefault(path, _Journal(path)).record() for path in paths]

    def _stragglers(self) -> list[int]:
        """Return the processes that used the NPU and still run a few seconds after the script."""
        pids = sorted({use["pid"] for record in self.current() for use in record["memory"]})
        deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
        while (pids := list(filter(is_running, pids))) and time.monotonic() < deadline:
            time.sleep(0.05)
        return pids

    def failures(self) -> list[Row]:
        """Return the failures that the records do not contain. The script must have ended."""
        folder = self._folder
        detail = "A process that uses the NPU outlived the script, which must wait for it."
        failures = [finding("error", "still running", detail) for _ in self._stragglers()]
        failures += map(_fault, sorted(folder.glob("*.fault")))
        failures += [_crash(path) for path in sorted(folder.glob("*.crash")) if path.stat().st_size]
        failures += [_foreign(os.fsdecode(path.read_bytes())) for path in folder.glob("*.foreign")]
        if not (folder / "complete").exists():
            detail = f"A process could not write its findings to {folder}. Is that disk full?"
            failures.append(finding("error", "findings lost", detail))
        return failures
