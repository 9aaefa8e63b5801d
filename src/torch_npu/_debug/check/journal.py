"""What one process has found, written as it happens, since the process may be killed at any time.

torch_npu_tools/check/records.py reads it, and describes the files.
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
        """Begin a new file. A process id alone would not do: exec keeps it, and it is reused."""
        self._has_failed = False
        self.prefix = os.path.join(self._folder, f"{os.getpid()}-{os.urandom(4).hex()}.")

    def put(self, section: str, rows: dict[Any, dict[str, Any] | None]) -> None:
        """Add each row, or update the one that has its key. None withdraws a row."""
        if self._has_failed:  # later rows would update one that is missing
            return
        lines = "".join(json.dumps([section, repr(key), row]) + "\n" for key, row in rows.items())
        try:
            # Opened each time, since the script may close descriptors that it does not know.
            with open(self.prefix + "jsonl", "ab", buffering=len(lines) + 2) as file:
                file.write(lines.encode())
        except OSError:
            self._has_failed = True
            self.mark_incomplete()

    def mark_incomplete(self) -> None:
        with suppress(OSError):
            os.remove(self.marker)  # this works even with a full disk, or no descriptor to spare
