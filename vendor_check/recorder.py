"""Runs programs in forked processes, and records the outcome and the aclnn calls of each step.

The parent never uses the device, so its children can. A child that crashes, hangs or loses its
device is replaced, and the next program goes on.
"""

import json
import os
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

import torch
import torch.distributed as dist

from vendor_check.journal import CRASH, Call, Step

Program = Callable[[], Iterable[Callable[[], object]]]

SECONDS_PER_STEP = 60


def one_step(function: Callable[..., object], *arguments: Any) -> Program:
    return lambda: [lambda: function(*arguments)]


def _attempt(action: Callable[[], object]) -> str:
    """Return the error that the action or the device's work raised, or an empty string."""
    try:
        action()
        torch.get_device_module("npu").synchronize()
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"
    return ""


def _read_step(trace: TextIO, error: str) -> Step:
    """Collect this process's calls from the trace, and empty it."""
    step = Step(error=error, calls=[], launched=[])
    trace.seek(0)
    for line in trace:
        if not line.startswith('{"call":"aclnn'):
            continue
        record = json.loads(line)
        if record["pid"] != os.getpid():
            continue
        name = record["call"].removeprefix("aclnn")
        if name.endswith("GetWorkspaceSize"):
            call = Call(
                entry=name.removesuffix("GetWorkspaceSize"),
                status=record["result"],
                backward=record["thread"] != record["pid"],  # Autograd has its own thread.
                arguments=record["args"],
            )
            step["calls"].append(call)
        elif record["result"] == 0 and name not in step["launched"]:
            step["launched"].append(name)
    trace.truncate(0)
    return step


def _run_until_broken(programs: dict[str, Program], notes: Path, rank: int, ranks: int) -> None:
    """Append a line to `notes` for each step. Only rank 0 records its calls."""
    with open(os.environ["NPU_EMU_TRACE"], "a+") as trace, notes.open("a", buffering=1) as lines:
        for name, program in programs.items():
            print(json.dumps([name, "started"]), file=lines)
            for action in program():
                signal.alarm(SECONDS_PER_STEP)
                error = _attempt(action)
                step = (
                    Step(error=error, calls=[], launched=[]) if rank else _read_step(trace, error)
                )
                print(json.dumps([name, step]), file=lines)
                # An error may leave the ranks out of step, or the device unusable.
                if error and (ranks > 1 or _attempt(lambda: torch.ones(1).to("npu").neg().item())):
                    print(json.dumps([name, "ended"]), file=lines)
                    return
                if error:
                    trace.truncate(0)
            print(json.dumps([name, "ended"]), file=lines)


def _fork(programs: dict[str, Program], folder: Path, rank: int, ranks: int) -> int:
    if child := os.fork():
        return child
    try:
        signal.alarm(SECONDS_PER_STEP)
        if ranks > 1:
            torch.get_device_module("npu").set_device(rank)
            store = (folder / "store").as_uri()
            dist.init_process_group("hccl", store, rank=rank, world_size=ranks)
        _run_until_broken(programs, folder / f"{rank}.jsonl", rank, ranks)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _read_notes(path: Path) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    for name, note in map(json.loads, path.read_text().splitlines()):
        if note == "started":
            steps[name] = [Step(error=CRASH, calls=[], launched=[])]
        elif note == "ended":
            steps[name].pop()
        else:
            steps[name].insert(-1, note)
    return steps


def record(programs: dict[str, Program], ranks: int = 1) -> dict[str, list[Step]]:
    """Return the steps of each program. NPU_EMU_TRACE must be set."""
    steps: dict[str, list[Step]] = {}
    while left := {name: program for name, program in programs.items() if name not in steps}:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for child in [_fork(left, folder, rank, ranks) for rank in range(ranks)]:
                os.waitpid(child, 0)
            first, *others = (_read_notes(folder / f"{rank}.jsonl") for rank in range(ranks))
        for other in others:
            for name in first.keys() & other.keys():
                for step, peer in zip(first[name], other[name], strict=False):
                    step["error"] = step["error"] or peer["error"]
        steps |= first
    return steps
