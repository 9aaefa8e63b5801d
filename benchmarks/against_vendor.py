"""Compare our adapter's host overhead with the vendor's, on the emulator with kernels off.

An adapter's "own time" for an operator is the total time minus PyTorch's fixed overhead (the
"floor"), which is measured as a view of a CPU tensor. Each figure is the fastest of many short
samples, since other load on the machine can only add time.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.against_cpu import llama_step, readable
from vendor_check.environment import run_on_emulator

OWN_TIME = ["add", "mm", "layer_norm", "foreach of 100", "Llama step"]
WHOLE_TIME = ["view", "empty", "import"]

IMPORT = (
    "import torch, time; start = time.perf_counter(); import torch_npu;"
    "print(time.perf_counter() - start)"
)


def count_operators(work: Callable[[], object]) -> int:
    """Count the calls that reach ATen from Python or from autograd."""

    class Counter(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **(kwargs or {}))

    with Counter() as counter:
        work()
    return counter.calls


def measure() -> dict[str, float]:
    host, a = torch.ones(8, 8), torch.ones(8, 8, device="npu")
    weight, device = torch.ones(8, device="npu"), a.device
    tensors, others = ([torch.ones(8, 8, device="npu") for _ in range(100)] for _ in range(2))
    workloads = {
        "floor": (lambda: host.view(64), 5000),
        "view": (lambda: a.view(64), 5000),
        "empty": (lambda: torch.empty(8, 8, device=device), 5000),
        "add": (lambda: a + a, 5000),
        "mm": (lambda: a.mm(a), 5000),
        "layer_norm": (lambda: torch.layer_norm(a, (8,), weight, weight), 3000),
        "foreach of 100": (lambda: torch._foreach_add_(tensors, others), 300),
        "Llama step": (llama_step("npu", torch.float32), 3),
    }

    def sample(work: Callable[[], object], calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.npu.synchronize()
        return (time.perf_counter() - start) / calls

    samples = [{name: sample(*work) for name, work in workloads.items()} for _ in range(25)]
    return {name: min(times[name] for times in samples) for name in workloads}


def run_once(python: str, level: int) -> dict[str, float]:
    settings = {"NPU_EMU_KERNELS": "off", "TASK_QUEUE_ENABLE": str(level)}
    output = run_on_emulator(python, "-m", "benchmarks.against_vendor", "--measure", **settings)
    seconds = run_on_emulator(python, "-c", IMPORT, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    return json.loads(output.splitlines()[-1]) | {"import": float(seconds.splitlines()[-1])}


def report(pythons: list[str], level: int, rounds: int, operators_in_step: int) -> None:
    runs = [[run_once(python, level) for python in pythons] for _ in range(rounds)]
    floor = min(run["floor"] for pair in runs for run in pair)
    print(f"\nPyTorch's floor is {readable(floor)}.")
    print(f"TASK_QUEUE_ENABLE={level}{'vendor':>25}{'ours':>12}{'ratio':>8}")
    for name in OWN_TIME + WHOLE_TIME:
        floors = 0 if name in WHOLE_TIME else operators_in_step if name == "Llama step" else 1
        vendor, ours = (
            min(run[name] for run in side) - floors * floor for side in zip(*runs, strict=True)
        )
        label = f"{name}, {'own' if floors else 'whole'} time"
        print(f"{label:32}{readable(vendor):>12}{readable(ours):>12}{ours / vendor:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("vendor_python", nargs="?", default=".venv-vendor/bin/python")
    parser.add_argument("--levels", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure()))
        return

    step = llama_step("cpu", torch.float32)
    step()  # The first step also creates the optimizer's state.
    operators = count_operators(step)
    print(f"A Llama step has {operators} operators on the CPU.")
    for level in args.levels:
        report([args.vendor_python, sys.executable], level, args.rounds, operators)


if __name__ == "__main__":
    main()
