"""Writes one process's findings as they occur, since the process may be killed at any time.

torch_npu_tools/check/records.py reads the files and describes their format.
"""

import json
import os
from contextlib import suppress
from typing import Any


class Journal:
    def __init__(self, folder: str) -> None:
        self.marker = os.path.join(folder, "complete")
        self._folder = folder
        self.restart()

    def restart(self) -> None:
        """Start a new file, with a random name since process ids survive exec and are reused."""
        self._has_failed = False
        self.prefix = os.path.join(self._folder, f"{os.getpid()}-{os.urandom(4).hex()}.")

    def put(self, section: str, rows: dict[Any, dict[str, Any] | None]) -> None:
        """Add each row, or update the row with the same key. None deletes a row."""
        if self._has_failed:  # Later rows might update a row that was never written.
            return
        lines = "".join(json.dumps([section, repr(key), row]) + "\n" for key, row in rows.items())
        try:
            # The file is reopened each time, since the script may close descriptors it does not
            # own.
            with open(self.prefix + "jsonl", "ab", buffering=len(lines) + 2) as file:
                file.write(lines.encode())
        except OSError:
            self._has_failed = True
            self.mark_incomplete()

    def mark_incomplete(self) -> None:
        with suppress(OSError):
            os.remove(self.marker)  # This works even if the disk is full or no descriptor is free.
