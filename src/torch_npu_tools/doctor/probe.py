"""Running `stages` in a process of its own, which may crash or hang."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TIME_LIMIT = 180  # seconds; a card's first operator can take a minute
_KEPT_OUTPUT = 4000


@dataclass
class Probe:
    facts: dict[str, Any] = field(default_factory=dict)
    failed_stage: str | None = None  # "torch", "torch_npu", "CANN", "device" or "operator"
    error: str = ""
    output: str = ""


def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> str:
    """Return how the process ended, or "" if it ended well."""
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"It did not end within {seconds:g} seconds."
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver cannot be killed
            process.wait(5)
    if status < 0:
        return f"The process crashed: {signal.strsignal(-status)}."
    return f"The process ended with status {status}." if status else ""


def run_probe() -> Probe:
    with tempfile.TemporaryDirectory() as folder:
        notes, output = Path(folder, "notes"), Path(folder, "output")
        notes.touch()
        with output.open("wb") as sink:
            process = subprocess.Popen(
                [sys.executable, "-Xfaulthandler", "-m", f"{__package__}.stages", notes],
                # Without autoload, a fault of torch_npu is not taken for one of torch.
                env=os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
            )
            ending = _wait(process, TIME_LIMIT)
        facts: dict[str, Any] = {}
        for line in notes.read_text().splitlines():
            facts |= json.loads(line)
        printed = output.read_text("utf-8", errors="replace")[-_KEPT_OUTPUT:]
    stage, error = facts.pop("stage", "torch"), facts.pop("error", ending)
    if not error and not facts.pop("finished", False):
        error = "The process ended early."
    return Probe(facts, stage if error else None, error, printed)
