"""Records a part of the check under both adapters."""

import json
import re
import sys
import tempfile
from pathlib import Path

from vendor_check.environment import run_on_emulator
from vendor_check.journal import Journal, Step
from vendor_check.parts import PARTS, Part


def _run_scripts(python: str, folder: Path) -> Journal:
    """Run the programs that need a process of their own. Only their results are checked."""
    checkpoint = str(folder / "digits.pt")
    output = run_on_emulator(
        python, "examples/quick_start.py", "--checkpoint", checkpoint, OMP_NUM_THREADS="1"
    )
    accuracy = float(re.findall(r"accuracy ([\d.]+)%", output)[-1])
    errors = {"quick start": "" if accuracy > 95 else f"The accuracy is {accuracy}%"}
    for expandable in (False, True):
        allocator = f"expandable_segments:{expandable}"
        settings = {"PYTORCH_NPU_ALLOC_CONF": allocator, "NPU_EMU_DEVICES": "2"}
        output = run_on_emulator(
            python, "-m", "vendor_check.runtime", OMP_NUM_THREADS="1", **settings
        )
        errors |= {f"{name}, {allocator}": "" for name in output.split()}
    return {name: [Step(error=error, calls=[], launched=[])] for name, error in errors.items()}


def _record(python: str, part: Part, path: Path, skipped: list[str]) -> None:
    """Write a JSON object that maps each of the part's suites to its journal."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if part.suites == ("scripts",):
            path.write_text(json.dumps({"scripts": _run_scripts(python, Path(scratch))}))
            return
        skip_list = Path(scratch, "skipped.json")
        skip_list.write_text(json.dumps(skipped))
        run_on_emulator(
            python,
            *("-m", "vendor_check.worker", str(path.resolve()), str(skip_list), *part.suites),
            NPU_EMU_CHIP=part.chip,
            NPU_EMU_CANN=part.cann,
            NPU_EMU_DEVICES="2",
            NPU_EMU_TRACE=str(Path(scratch, "trace.jsonl")),
            OMP_NUM_THREADS="1",
            # Without the queue, an error reaches the step that caused it. Models do use the queue.
            TASK_QUEUE_ENABLE="1" if "models" in part.suites else "0",
        )


def read_journals(folder: Path, side: str, name: str) -> dict[str, Journal]:
    """Return the journal of each suite in a recorded part. `side` is "vendor" or "ours"."""
    journals: dict[str, Journal] = json.loads((folder / side / f"{name}.json").read_text())
    return journals


def record_part(name: str, vendor_python: str, folder: Path, reused: list[str]) -> None:
    """Record the part under each adapter, unless that side is in `reused` and has a recording."""
    part = PARTS[name]
    for side, python in (("vendor", vendor_python), ("ours", sys.executable)):
        path = folder / side / f"{name}.json"
        if side in reused and path.exists():
            continue
        skipped = []
        if side == "ours" and not part.runs_everything:
            skipped = [
                program
                for journal in read_journals(folder, "vendor", name).values()
                for program, steps in journal.items()
                if not any(step["launched"] for step in steps)
            ]
        _record(python, part, path, skipped)
