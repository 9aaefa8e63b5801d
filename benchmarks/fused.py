"""Time the emulator's fused operators against their formulas in CPU eager, and print the ratios."""

import statistics
import subprocess
import sys
import time

import torch
import torch.nn.functional as F

import torch_npu

SIZE = 4096


def rms_norm(x, gamma):
    wide = x.float()
    return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype) * gamma


def add_rms_norm(x, y, gamma):
    total = x + y
    return rms_norm(total, gamma), total


def swiglu(x):
    gate, linear = x.chunk(2, -1)
    return F.silu(gate) * linear


def rotary_mul(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def causal_attention(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def attention_step(*operands):
    leaves = [operand.detach().requires_grad_() for operand in operands]
    causal_attention(*leaves).sum().backward()


SQUARE, ROW, HEADS = (SIZE, SIZE), (SIZE,), [(1, 8, 2048, 64)] * 3
# Each workload has the NPU's function, the CPU's, and the shapes of their operands.
WORKLOADS = {
    "rms_norm": (torch_npu.npu_rms_norm, rms_norm, [SQUARE, ROW]),
    "add_rms_norm": (torch_npu.npu_add_rms_norm, add_rms_norm, [SQUARE, SQUARE, ROW]),
    "swiglu": (torch_npu.npu_swiglu, swiglu, [SQUARE]),
    "rotary_mul": (torch_npu.npu_rotary_mul, rotary_mul, [(SIZE, 32, 128), *[(SIZE, 1, 128)] * 2]),
    "attention": (F.scaled_dot_product_attention, F.scaled_dot_product_attention, HEADS),
    "causal attention": (causal_attention, causal_attention, HEADS),
    "causal attention and gradient": (attention_step, attention_step, HEADS),
}

# This script prints how many bytes attention adds to the process's peak resident memory, which on
# the emulator includes device memory.
PEAK = """
import re, sys, torch
def attend(tokens):
    x = torch.randn(1, 1, tokens, 64, device="npu", requires_grad=True)
    torch.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
    torch.npu.synchronize()
    return int(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024
before = attend(128)
print(attend(int(sys.argv[1])) - before)
"""


def seconds(function, operands) -> float:
    time.sleep(0.05)  # Let the other side's threads stop spinning.
    start = time.perf_counter()
    function(*operands)
    torch.npu.synchronize()
    return time.perf_counter() - start


def main() -> None:
    dtypes = (torch.float32, torch.bfloat16, torch.float16)
    print(f"{'npu / CPU eager':32}", *(f"{dtype!s:>16}" for dtype in dtypes))
    for name, (fused, formula, shapes) in WORKLOADS.items():
        ratios = []
        for dtype in dtypes:
            host = [torch.randn(shape, dtype=dtype) for shape in shapes]
            device = [operand.npu() for operand in host]
            pairs = [(seconds(fused, device), seconds(formula, host)) for _ in range(7)][2:]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            ratios.append(ours / theirs)
        print(f"{name:32}", *(f"{ratio:16.2f}" for ratio in ratios))

    short, long = (
        int(subprocess.check_output([sys.executable, "-c", PEAK, str(tokens)]))
        for tokens in (8192, 32768)
    )
    print(
        f"Attention and its gradient take {long >> 20} MiB for 32k tokens: {long / short:.1f}x 8k"
    )


if __name__ == "__main__":
    main()
