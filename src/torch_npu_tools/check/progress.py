"""Shows how far a run has come, on the standard error that the script writes to as well."""

import os
import time
from contextlib import suppress

from torch_npu_tools.check.report import Row, counted, identity

_STDERR = 2
_FIRST_LOG_SECONDS, _MAX_LOG_SECONDS = 5.0, 60.0
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
_MAKE_ROOM = "\x1bD\x1b[A"  # Down a line, which scrolls if it is the last, and up again.


def describe(records: list[Row], limit: int | None) -> str:
    """Return the numbers of steps, operators and findings so far."""
    steps = max((record["steps"] for record in records), default=0)
    operators = sum(use["operators"] for record in records for use in record["memory"])
    findings = {identity(row) for record in records for row in record["findings"]}
    parts = [f"{steps} of {counted(limit, 'step')}" if limit else counted(steps, "step")]
    parts += [counted(operators, "operator")] if operators else []
    return ", ".join([*parts, counted(len(findings), "finding")])


def _terminal_size() -> os.terminal_size | None:
    """Return the size of the terminal, if there is one that we may draw on."""
    with suppress(OSError):
        size = os.get_terminal_size(_STDERR)
        is_in_foreground = os.tcgetpgrp(_STDERR) == os.getpgrp()
        if is_in_foreground and size.lines > 2 and os.environ.get("TERM", "dumb") != "dumb":
            return size
    return None


def _write(text: str) -> None:
    with suppress(OSError):  # A closed pipe must not cost the report.
        os.write(_STDERR, text.encode())


class Progress:
    """A terminal's last line, above which the script scrolls, or else occasional lines of a log."""

    def __init__(self, title: str, limit: int | None) -> None:
        self._title, self._limit = title, limit
        self._start = time.monotonic()
        self._next_line = _FIRST_LOG_SECONDS
        self._drawn: tuple[os.terminal_size, str] | None = None

    def update(self, records: list[Row]) -> None:
        seconds = time.monotonic() - self._start
        text = f"{self._title}: {describe(records, self._limit)}, {seconds:.0f} s"
        if size := _terminal_size():
            self._draw(size, text)
        elif seconds >= self._next_line:
            self._next_line = seconds + min(seconds, _MAX_LOG_SECONDS)
            _write(f"\n{text}\n")  # The script may be in the middle of a line.

    def _draw(self, size: os.terminal_size, text: str) -> None:
        if self._drawn == (size, text):
            return
        if self._drawn is None or self._drawn[0] != size:
            self.close()
            _write(f"{_MAKE_ROOM}{_SAVE_CURSOR}\x1b[1;{size.lines - 1}r{_RESTORE_CURSOR}")
        line = f"\x1b[{size.lines};1H\x1b[2K\x1b[7m{text[: size.columns - 1]}\x1b[0m"
        _write(f"{_SAVE_CURSOR}{line}{_RESTORE_CURSOR}")
        self._drawn = size, text

    def close(self) -> None:
        """Give the terminal its last line back."""
        if self._drawn:
            _write(f"{_SAVE_CURSOR}\x1b[r\x1b[{self._drawn[0].lines};1H\x1b[2K{_RESTORE_CURSOR}")
            self._drawn = None
