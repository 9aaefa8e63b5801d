"""Time the emulated NPU against CPU eager, and print the ratios."""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Callable

import torch

if __package__:
    from . import in_turns
else:
    import in_turns

# Each row has a label, the NPU's workload, and the CPU workload that it is compared with.
COMPARISONS = [
    ("8x8 add, sustained", "add", "add"),
    ("8x8 add, then item()", "item", "item"),
    ("1024x1024 mm, float32", "mm", "mm"),
    ("Llama step, float32", "llama_float32", "llama_float32"),
    ("Llama step, bfloat16 (CPU: float32)", "llama_bfloat16", "llama_float32"),
    ("ResNet step, float32", "resnet_float32", "resnet_float32"),
    ("ResNet step, bfloat16 (CPU: float32)", "resnet_bfloat16", "resnet_float32"),
    ("Greedy decoding, float32", "decoding_float32", "decoding_float32"),
    ("Greedy decoding, bfloat16", "decoding_bfloat16", "decoding_bfloat16"),
]
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"


def training_step(model: torch.nn.Module, **batch: torch.Tensor) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def llama_step(device: str, dtype: torch.dtype) -> Callable[[], None]:
    """Return a training step of a 4-layer, 512-wide Llama on 4x256 tokens."""
    import transformers as hf  # It is slow to import, and few workloads need it.

    config = hf.LlamaConfig(
        vocab_size=8192,
        hidden_size=512,
        intermediate_size=1376,
        num_hidden_layers=4,
        num_attention_heads=8,
    )
    model = hf.LlamaForCausalLM(config).to(device, dtype)
    tokens = torch.randint(config.vocab_size, (4, 256), device=device)
    return training_step(model, input_ids=tokens, labels=tokens)


def resnet_step(device: str, dtype: torch.dtype) -> Callable[[], None]:
    """Return a training step of ResNet-18 on 8 images of 224x224."""
    import transformers as hf

    config = hf.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    return training_step(
        hf.ResNetForImageClassification(config).to(device, dtype),
        pixel_values=torch.randn(8, 3, 224, 224, device=device, dtype=dtype),
        labels=torch.randint(config.num_labels, (8,), device=device),
    )


def decoding(device: str, dtype: torch.dtype) -> Callable[[], object]:
    """Return a function that generates 32 tokens with a pretrained model."""
    import transformers as hf

    hf.logging.disable_progress_bar()
    model = hf.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=dtype).to(device)
    prompt = hf.AutoTokenizer.from_pretrained(PRETRAINED)("Once upon a time", return_tensors="pt")
    return lambda: model.generate(**prompt.to(device), min_new_tokens=32, max_new_tokens=32)


def make_workload(name: str, device: str) -> tuple[Callable[[], object], int]:
    """Return the workload's function, and the number of calls in one sample."""
    if name in ("add", "item"):
        a = torch.ones(8, 8, device=device) if name == "add" else torch.ones(1, device=device)
        return (lambda: a + a, 100_000) if name == "add" else (lambda: (a + a).item(), 20_000)
    if name == "mm":
        a = torch.randn(1024, 1024, device=device)
        return lambda: a @ a, 10
    model, dtype = name.split("_")
    make = {"llama": llama_step, "resnet": resnet_step, "decoding": decoding}[model]
    return make(device, getattr(torch, dtype)), 1


def import_seconds() -> float:
    script = (
        "import os, time; os.environ['TORCH_DEVICE_BACKEND_AUTOLOAD'] = '0'; import torch;"
        "start = time.perf_counter(); import torch_npu; print(time.perf_counter() - start)"
    )
    environment = {"TORCH_NPU_RUNTIME": "emulator"} | dict(os.environ)
    runs = (
        subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in range(5)
    )
    return statistics.median(map(float, runs))


def readable(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        in_turns.serve(args.measure, make_workload)
        return

    rows = [row for row in COMPARISONS if args.only in row[0]]
    results = in_turns.compare(__file__, [row[1:] for row in rows], args.rounds)
    print(f"{'':38}{'CPU eager':>12}{'npu':>12}{'ratio':>8}")
    for (label, *_), (npu, cpu, ratio) in zip(rows, results, strict=True):
        print(f"{label:38}{readable(cpu):>12}{readable(npu):>12}{ratio:8.2f}")
    print(f"{'import torch_npu, after torch':38}{'':12}{readable(import_seconds()):>12}")


if __name__ == "__main__":
    main()
