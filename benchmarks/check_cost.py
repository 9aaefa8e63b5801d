"""Times Llama training under `torch-npu check`, as a ratio to the same script run plainly."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The width and layers of the model, and the batch's rows and tokens.
SIZES = {"usual": (512, 4, 4, 256), "tiny": (64, 2, 2, 16)}


def train(size: str, steps: int) -> None:
    """Print the median time of a step."""
    import torch
    import transformers as hf

    import torch_npu  # noqa: F401

    width, layers, *batch = SIZES[size]
    config = hf.LlamaConfig(
        vocab_size=16 * width,
        hidden_size=width,
        intermediate_size=width * 43 // 16,
        num_hidden_layers=layers,
        num_attention_heads=8,
    )
    model = hf.LlamaForCausalLM(config).to("npu")
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(config.vocab_size, batch, device="npu")
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.npu.synchronize()
        times.append(time.perf_counter() - start)
    print("step", statistics.median(times))


def timed(command: list[str]) -> tuple[float, float]:
    """Return the seconds of one step, and of the whole command."""
    start = time.perf_counter()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    step = next(line for line in output.splitlines() if line.startswith("step "))
    return float(step.split()[1]), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", choices=SIZES, help="only train a model of this size")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.train:
        train(args.train, args.steps)
        return
    with tempfile.TemporaryDirectory() as reports:
        check = [str(Path(sys.executable).with_name("torch-npu")), "check", "--output", reports]
        for size in SIZES:
            script = [__file__, "--train", size, "--steps", str(args.steps)]
            rounds = [
                (timed([*check, *script]), timed([sys.executable, *script]))
                for _ in range(args.rounds)
            ]
            step, whole = (statistics.median(a[i] / b[i] for a, b in rounds) for i in (0, 1))
            print(f"{size} Llama: check / plain is {step:.2f} for a step, {whole:.2f} in all")


if __name__ == "__main__":
    main()
