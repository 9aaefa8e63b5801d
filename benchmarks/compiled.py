"""Time torch.compile and lazy fusion on the emulator, and print the ratios."""

import os
import statistics
import subprocess
import sys
import time

import in_turns
import torch


def chain(x, y):
    """Apply ten pointwise operators."""
    return (((x * y + 1.5).relu() - y) * 0.5 + x).abs().clamp(max=4) * x - 2


def seconds(work, samples=9):
    """Return the median time, leaving out the first three calls, which compile and capture."""
    times = []
    for _ in range(3 + samples):
        start = time.perf_counter()
        result = work()  # Lazy fusion would not compute an output that is dropped.
        torch.npu.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return statistics.median(times[3:])


def long_chain(device, backend):
    x, y = (torch.randn(1 << 24, device=device) for _ in range(2))
    function = torch.compile(chain) if backend == "inductor" else chain
    return seconds(lambda: function(x, y))


def first_call(device, backend):
    x = torch.randn(64, 64, device=device)
    torch.npu.synchronize()
    start = time.perf_counter()
    result = chain(x, x)
    torch.npu.synchronize()
    del result
    return time.perf_counter() - start


def llama(device, **sizes):
    import transformers as hf  # It is slow to import, and few workloads need it.

    config = hf.LlamaConfig(
        vocab_size=8192, hidden_size=512, intermediate_size=1376, num_attention_heads=8, **sizes
    )
    return hf.LlamaForCausalLM(config).to(device)


def llama_step(device):
    model = torch.compile(llama(device, num_hidden_layers=2))
    tokens = torch.randint(8192, (4, 256), device=device)
    return lambda: model(tokens, labels=tokens, use_cache=False).loss.backward()


def mlp_step(device):
    layers = [torch.nn.LayerNorm(256), torch.nn.Linear(256, 256), torch.nn.GELU()] * 4
    model = torch.compile(torch.nn.Sequential(*layers).to(device))
    x = torch.randn(4096, 256, device=device)
    return lambda: model(x).sum().backward()


@torch.no_grad()
def decoding(device, backend):
    """Return the host time of a decode step. The device is synchronized outside the timing."""
    from transformers import StaticCache

    model = llama(device, num_hidden_layers=8).eval()
    cache, token = StaticCache(model.config, max_cache_len=128), torch.ones(1, 1).long().to(device)
    model(token, past_key_values=cache)
    step = model if backend == "eager" else torch.compile(model, backend=backend)
    times = []
    for _ in range(50):
        start = time.thread_time()
        step(token, past_key_values=cache)
        times.append(time.thread_time() - start)
        torch.npu.synchronize()
    return statistics.median(times[5:])


def measure(workload, device, backend, **settings):
    settings["TORCH_NPU_RUNTIME"] = "emulator"
    command = [sys.executable, __file__, workload.__name__, device, backend]
    return float(subprocess.check_output(command, env=os.environ | settings))


def main():
    def show(label, ours, theirs, ratio=None):
        ratio = ratio or ours / theirs
        print(f"{label:52}{ours * 1e3:9.2f} ms{theirs * 1e3:9.2f} ms{ratio:7.2f}", flush=True)

    lazily = {"TORCH_NPU_LAZY_FUSION": "True"}
    unfused = measure(long_chain, "npu", "eager")
    show("Ten operators, Inductor / unfused", measure(long_chain, "npu", "inductor"), unfused)
    show("Ten operators, lazy / unfused", measure(long_chain, "npu", "eager", **lazily), unfused)
    show(
        "First call, lazy / unfused",
        *(measure(first_call, "npu", "eager", **s) for s in (lazily, {})),
    )
    for step in ("llama_step", "mlp_step"):
        (result,) = in_turns.compare(__file__, [(step, step)], rounds=1, samples=15)
        show(f"Inductor's {step}, npu / CPU", *result)
    host = (
        measure(decoding, "npu", backend, NPU_EMU_KERNELS="off")
        for backend in ("npugraphs", "eager")
    )
    show("Host time of a decode step, npugraphs / eager", *host)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        in_turns.serve(sys.argv[2], lambda name, device: (globals()[name](device), 1))
    elif sys.argv[1:]:
        print(globals()[sys.argv[1]](*sys.argv[2:]))
    else:
        main()
