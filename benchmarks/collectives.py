"""Time all-reduce against Gloo on CPU tensors, and measure DDP's overlap. Run it with torchrun."""

import os
import statistics
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook


def print_on_rank_0(*words: object) -> None:
    if dist.get_rank() == 0:
        print(*words)


def time_all_reduce(elements: int, samples: int) -> None:
    def sample(tensor: torch.Tensor) -> float:
        dist.all_reduce(torch.zeros(1))
        start = time.perf_counter()
        dist.all_reduce(tensor)
        torch.npu.synchronize()
        return time.perf_counter() - start

    tensors = torch.zeros(elements, device="npu"), torch.zeros(elements)
    rounds = [[sample(tensor) for tensor in tensors] for _ in range(samples)]
    ours, gloo = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    print_on_rank_0(
        f"all-reduce of {4 * elements:>8} bytes: {ours:6.2f} ms  Gloo {gloo:6.2f} ms",
        f" ratio {ours / gloo:.2f}",
    )


def count_overlap() -> None:
    """Count the buckets that are reduced before the device has computed the last gradient."""
    layers = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(12))).npu()
    model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=4)
    reduced, computed = [], []

    def mark(events: list[torch.Event]) -> None:
        events.append(torch.npu.Event(enable_timing=True))
        events[-1].record()

    def reduce(group: object, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
        return allreduce_hook(None, bucket).then(lambda done: mark(reduced) or done.value())

    model.register_comm_hook(None, reduce)
    layers[0].weight.register_hook(lambda gradient: mark(computed))
    for _ in range(3):  # DDP rebuilds its buckets after the first step.
        reduced.clear()
        mark(start := [])
        model(torch.ones(512, 1024, device="npu")).sum().backward()
    end = start[0].elapsed_time(computed[-1])
    early = sum(start[0].elapsed_time(event) < end for event in reduced)
    print_on_rank_0(
        f"DDP: {early} of {len(reduced)} buckets were reduced before the backward pass ended"
    )


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,npu:hccl")
    time_all_reduce(1, samples=201)
    time_all_reduce(16 << 20, samples=21)
    count_overlap()
    dist.destroy_process_group()
