"""Finds the processes of the checked command in /proc."""

import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path


def _status(pid: int) -> tuple[str, int, int]:
    """Return a process's state, parent and process group."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return "X", 0, 0
    return fields[0].decode(), int(fields[1]), int(fields[2])


def is_running(pid: int) -> bool:
    """Return whether the process exists and has not ended."""
    return _status(pid)[0] not in ("Z", "X")


def interrupt_tree(root: int, spare_root: bool) -> None:
    """Send SIGINT to the processes that Ctrl-C would reach, since a shell does not pass it on."""
    children = defaultdict(list)
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        _, parent, group = _status(pid)
        if group == os.getpgrp():
            children[parent].append(pid)
    pending = children.pop(root, []) if spare_root else [root]
    while pending:
        pid = pending.pop(0)
        pending += children.pop(pid, [])
        with suppress(OSError):
            os.kill(pid, signal.SIGINT)
