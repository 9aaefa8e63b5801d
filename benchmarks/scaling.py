"""Show how time and host memory grow with ten times the work. Linear growth is a ratio of 10."""

import argparse
import resource
import subprocess
import sys
import time

import torch


def queue_operators(count: int) -> None:
    a = torch.ones(8, 8, device="npu")
    for _ in range(count):
        a + a


def hold_tensors(count: int) -> None:
    """Allocate tensors of many sizes, with gaps that the allocator has to search and merge."""
    live = [torch.empty(128 * (1 + index % 7), device="npu") for index in range(count)]
    del live[::2]
    live += [torch.empty(128 * (1 + index % 5), device="npu") for index in range(count // 2)]


def capture_and_replay(count: int) -> None:
    y = torch.ones(8, 8, device="npu")
    graph = torch.npu.NPUGraph()
    with torch.npu.stream(torch.npu.Stream()):  # torch.npu.graph() would collect garbage first
        graph.capture_begin()
        for _ in range(count):
            y = y.tanh()
        graph.capture_end()
    for _ in range(10):
        graph.replay()
    torch.npu.synchronize()


WORKLOADS = {
    "operators queued": (queue_operators, 100_000),
    "live tensors": (hold_tensors, 100_000),
    "operators in a graph": (capture_and_replay, 5_000),
}


def measure(name: str, count: int) -> tuple[float, float]:
    """Return the seconds, and the MiB that the work adds to the process's peak."""
    work = WORKLOADS[name][0]
    work(100)
    torch.npu.synchronize()
    peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    work(count)
    torch.npu.synchronize()
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


def best_of_three(name: str, count: int) -> list[float]:
    command = [sys.executable, __file__, "--measure", name, str(count)]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(3)]
    return [min(values) for values in zip(*runs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    if chosen := parser.parse_args().measure:
        print(*measure(chosen[0], int(chosen[1])))
        return
    for name, (_, count) in WORKLOADS.items():
        seconds, memory = best_of_three(name, count)
        more_seconds, more_memory = best_of_three(name, 10 * count)
        print(
            f"{count:>7,} {name:22}{seconds:7.3f} s {memory:6.1f} MiB;",
            f"ten times as many {more_seconds:7.3f} s {more_memory:6.1f} MiB;",
            f"time ratio {more_seconds / seconds:.1f}",
        )


if __name__ == "__main__":
    main()
