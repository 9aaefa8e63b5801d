"""Time workloads on the NPU and on the CPU, alternating between their samples.

Each side has its own process, so that the emulator's threads never slow the CPU down. A shared
machine's speed drifts within seconds, so only adjacent samples are comparable.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

WARM_UP = 2


def serve(device: str, make: Callable[[str, str], tuple[Callable[[], object], int]]) -> None:
    """Read workload names from stdin, and print the time of one sample for each.

    `make(name, device)` returns the workload's function, and the number of calls in one sample.
    """
    made = None
    for line in sys.stdin:
        if line != made:
            made, (work, calls) = line, make(line.strip(), device)
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.get_device_module(device).synchronize()
        print((time.perf_counter() - start) / calls, flush=True)


@contextmanager
def _side(script: str, device: str) -> Iterator[Callable[[str], float]]:
    runtime = "off" if device == "cpu" else os.environ.get("TORCH_NPU_RUNTIME", "emulator")
    with subprocess.Popen(
        [sys.executable, script, "--measure", device],
        env=os.environ | {"TORCH_NPU_RUNTIME": runtime},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def sample(name: str) -> float:
            print(name, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"{name} failed on {device}."))

        yield sample


def compare(
    script: str, rows: list[tuple[str, str]], rounds: int, samples: int = 5
) -> list[tuple[float, float, float]]:
    """For each pair of NPU and CPU workloads, return their median times and the median ratio."""
    pairs = [[] for _ in rows]
    for _ in range(rounds):
        with _side(script, "npu") as npu, _side(script, "cpu") as cpu:
            for found, (ours, theirs) in zip(pairs, rows, strict=True):
                found += [(npu(ours), cpu(theirs)) for _ in range(WARM_UP + samples)][WARM_UP:]
    return [
        tuple(map(statistics.median, zip(*((a, b, a / b) for a, b in found), strict=True)))
        for found in pairs
    ]
