"""Time Triton kernels on the emulator against CPU eager, and a launch against a plain operator."""

import argparse
import os
import statistics
import subprocess
import sys
import time

import in_turns
import torch
import triton
import triton.language as tl

# Each row has a label and a workload. Both sides write into an output that exists.
COMPARISONS = [
    ("add, 16M float32", "add"),
    ("softmax, 4096x1024 float32", "softmax"),
    ("softmax, 4096x781 float32, masked", "masked_softmax"),
    ("1024x1024 matmul, float32", "matmul"),
]


@triton.jit
def add_kernel(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax_kernel(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + at, inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights / tl.sum(weights), inside)


@triton.jit
def matmul_kernel(a, b, out, size, BLOCK: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * size + inner[None, :], inner[None, :] < size, other=0)
        right = tl.load(b + inner[:, None] * size + columns, inner[:, None] < size, other=0)
        total = tl.dot(left, right, total)
    tl.store(out + rows * size + columns, total, (rows < size) & (columns < size))


def add(device, count=1 << 24):
    """Return the output, the eager operator and the kernel's launch, as all workloads do."""
    x, y, out = (torch.randn(count, device=device) for _ in range(3))
    grid = (triton.cdiv(count, 1024),)
    return (
        out,
        lambda: torch.add(x, y, out=out),
        lambda: add_kernel[grid](x, y, out, count, 1024),
    )


def softmax(device, width=1024):
    x, out = (torch.randn(4096, width, device=device) for _ in range(2))
    return (
        out,
        lambda: torch.softmax(x, 1, out=out),
        lambda: softmax_kernel[(len(x),)](x, out, width, 1024),
    )


def masked_softmax(device):
    return softmax(device, width=781)


def matmul(device, size=1024):
    a, b, out = (torch.randn(size, size, device=device) for _ in range(3))
    return (
        out,
        lambda: torch.mm(a, b, out=out),
        lambda: matmul_kernel[size // 64, size // 64](a, b, out, size, 64, 32),
    )


def make_workload(name, device):
    out, eager, kernel = globals()[name](device)
    if device == "cpu":
        return eager, 10
    expected = eager().clone()
    out.zero_()
    for _ in range(20):  # A kernel is optimized once it has done enough work.
        kernel()
    torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-3 if name == "matmul" else 1e-6)
    return kernel, 10


def host_seconds():
    """Return the calling thread's time for a small kernel's launch, and for a plain operator."""
    x = torch.randn(64, device="npu")
    *_, kernel = add("npu", count=64)

    def sample(work, calls=500):
        start = time.thread_time()
        for _ in range(calls):
            work()
        spent = time.thread_time() - start
        torch.npu.synchronize()
        return spent / calls

    pairs = [(sample(kernel), sample(lambda: x + x)) for _ in range(25)][5:]
    return map(statistics.median, zip(*((a, b, a / b) for a, b in pairs), strict=True))


def main():
    def show(label, ours, theirs, ratio):
        print(f"{label:44}{ours * 1e6:10.1f} us{theirs * 1e6:10.1f} us{ratio:7.2f}", flush=True)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure == "host":
        return show("Host time of a launch, Triton / x + x", *host_seconds())
    if args.measure:
        return in_turns.serve(args.measure, make_workload)

    results = in_turns.compare(__file__, [(name, name) for _, name in COMPARISONS], args.rounds)
    for (label, _), result in zip(COMPARISONS, results, strict=True):
        show(f"{label} / CPU", *result)
    environment = {"TORCH_NPU_RUNTIME": "emulator"} | dict(os.environ)
    subprocess.check_call([sys.executable, __file__, "--measure", "host"], env=environment)


if __name__ == "__main__":
    main()
