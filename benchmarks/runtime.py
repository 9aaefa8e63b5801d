"""Time the allocator and graph replay, and watch host memory over a long run on many threads."""

import argparse
import itertools
import random
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch


def medians(*functions: Callable[[], float], samples: int) -> list[float]:
    """Return each function's median. Samples alternate, so that all see the same machine load."""
    rounds = [[function() for function in functions] for _ in range(samples)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def host_seconds(
    work: Callable[[], object], calls: int = 1, waits: bool = False
) -> Callable[[], float]:
    def sample() -> float:
        torch.npu.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if waits:
            torch.npu.synchronize()
        return (time.perf_counter() - start) / calls

    return sample


def report(label: str, ours: float, peer_name: str, peer: float) -> None:
    print(
        f"{label:50}{ours * 1e6:9.2f} us  {peer_name:11}{peer * 1e6:9.2f} us",
        f" ratio {ours / peer:.3f}",
    )


def allocation() -> None:
    cpu, npu = torch.device("cpu"), torch.device("npu")
    for label, size in (("256 bytes", 64), ("64 KiB", 1 << 14), ("4 MiB", 1 << 20)):
        ours, theirs = medians(
            host_seconds(lambda size=size: torch.empty(size, device=npu), 5000),
            host_seconds(lambda size=size: torch.empty(size, device=cpu), 5000),
            samples=41,
        )
        report(f"cached torch.empty, {label}", ours, "on the CPU", theirs)


def replay() -> None:
    x, weight = torch.ones(8, 8, device="npu"), torch.eye(8, device="npu")

    def step() -> torch.Tensor:
        y = x
        for _ in range(125):
            y = ((y @ weight + x) * x).tanh()
        return y

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        step()
    for label, waits in (("host time", False), ("until the device is done", True)):
        ours, eager = medians(
            host_seconds(graph.replay, waits=waits), host_seconds(step, waits=waits), samples=101
        )
        report(f"500 operators replayed, {label}", ours, "eager", eager)


def resident_megabytes() -> float:
    """Return the resident memory without shared pages, which hold the emulated device's memory."""
    _, resident, shared = map(int, Path("/proc/self/statm").read_text().split()[:3])
    return (resident - shared) * resource.getpagesize() / 2**20


def churn(seed: int, own: torch.Stream, other: torch.Stream, operations: int) -> None:
    rng = random.Random(seed)
    with torch.npu.stream(own):
        live = [torch.zeros(1, device="npu")] * 16
        for _ in range(operations // 4):  # Each round has two allocations and two launches.
            tensor = torch.empty(int(2 ** rng.uniform(2, 19)), device="npu")
            live[rng.randrange(16)] = tensor[:4].fill_(1) + 1
            chance = rng.random()
            if chance < 0.1:
                other.wait_stream(own)
                tensor.record_stream(other)
            elif chance < 0.15:
                tensor[:4].to("cpu", non_blocking=True)


def long_run(operations: int, parts: int = 10, threads: int = 8) -> None:
    streams, sizes, seeds = [torch.npu.Stream() for _ in range(threads)], [], itertools.count()
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(1 + parts):  # The first part is a warm-up.
            share = itertools.repeat(operations // parts // threads)
            list(pool.map(churn, seeds, streams, streams[1:] + streams[:1], share))
            torch.npu.synchronize()
            sizes.append(resident_megabytes())
    print(f"host memory over {operations:,} allocations and launches on {threads} threads, MiB:")
    print("  " + " ".join(f"{size:.1f}" for size in sizes) + f"  ratio {sizes[-1] / sizes[0]:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", type=int, default=1_000_000)
    operations = parser.parse_args().operations
    allocation()
    replay()
    long_run(operations)


if __name__ == "__main__":
    main()
