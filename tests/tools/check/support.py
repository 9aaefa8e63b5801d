"""Runs `torch-npu check`, and reads the marks in a script that say what it must find."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.scripts import script_source

CHECK = [sys.executable, "-c", "from torch_npu_tools.cli import main; main()", "check"]


def environment(**settings):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NPU_EMU_", "PYTEST_"))}
    return kept | {"PATH": f"{Path(sys.executable).parent}:{kept['PATH']}"} | settings


def check_command(folder, *words, status, **settings):
    """Return the finished process and its report, or None if it wrote none."""
    done = subprocess.run(
        [*CHECK, *map(str, words)],
        cwd=folder,
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=280,
    )
    log = folder / "npu-check/vendor.log"
    output = done.stdout + done.stderr + (log.read_text() if log.exists() else "")
    assert done.returncode == status, output
    assert "torch_npu's observer" not in done.stderr, output
    report = folder / "npu-check/report.json"
    return done, json.loads(report.read_text()) if report.exists() else None


def check(folder, script, *options, name="train.py", arguments=(), status, **settings):
    """Check the script whose source is the body of the function `script`."""
    (folder / name).write_text(script_source(script))
    return check_command(folder, *options, name, *arguments, status=status, **settings)


def marked_problems(script):
    """Return the kind and the number of each line that ends in a comment such as `# race`."""
    marks = (re.search(r"  # ([\w-]+)$", line) for line in script_source(script).splitlines())
    return {(mark[1], number) for number, mark in enumerate(marks, 1) if mark}
