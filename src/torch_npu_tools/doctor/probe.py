"""Runs the module `stages` in a subprocess, since loading torch or CANN may crash or hang."""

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

TIME_LIMIT = 180  # In seconds. The first operator on a card can take a minute.
_KEPT_OUTPUT = 4000


@dataclass
class Probe:
    """What the subprocess found out, and the stage at which it failed, if any."""

    facts: dict[str, Any] = field(default_factory=dict)
    failed_stage: str | None = None  # "torch", "torch_npu", "CANN", "device" or "operator"
    error: str = ""
    output: str = ""


def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> str:
    """Wait for the process. Return "" if it succeeded, or else a description of how it ended."""
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"It did not end within {seconds:g} seconds."
    finally:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # It cannot die while stuck in a driver.
            process.wait(5)
    if status < 0:
        return f"The process crashed: {signal.strsignal(-status)}."
    return f"The process ended with status {status}." if status else ""


def run_probe() -> Probe:
    """Load torch, torch_npu and CANN and run an operator, all in a subprocess."""
    with tempfile.TemporaryDirectory() as folder:
        notes, output = Path(folder, "notes"), Path(folder, "output")
        notes.touch()
        with output.open("wb") as sink:
            process = subprocess.Popen(
                [sys.executable, "-Xfaulthandler", "-m", f"{__package__}.stages", notes],
                # Turn autoload off, so that a failure of torch_npu is not blamed on torch.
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
