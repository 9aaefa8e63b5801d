"""Train ten architectures with Inductor's Triton kernels, and give those to Huawei's compiler.

    python tools/triton_check.py [--again] [llama vit ...]

`make triton-check` runs it under triton-ascend. A model passes if its loss and gradients match
eager mode, no kernel is replaced at its first launch, and the compiler accepts every kernel for the
A2 and the 950 with no loop of single loads. A model that has passed is skipped until our compiler's
sources change, so an interrupted run resumes.

The share is that of eager mode's calls of pointwise and reduction operators that the compiled step
no longer makes. Those are the operators that torch tags so, and casts, integer division, softmax
and the norms. Matmuls, attention, indexing, pooling and losses that index are not among them.
"""

import argparse
import copy
import hashlib
import json
import os
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torch_npu._compiler.cache import fingerprint
from torch_npu._triton import launcher
from torch_npu._triton.judge import judge
from torch_npu._triton.judge.source import number_locations

RECORDS = Path(__file__).resolve().parents[1] / "build" / "triton-check"
CHIPS = ("Ascend910B3", "Ascend950PR_9579")
TOLERANCE = 1e-4
UNTAGGED = ("_to_copy", "softmax", "layer_norm", "batch_norm", "floor_divide", "remainder")

TOKENS: dict[str, Any] = {
    "vocab_size": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LAYERS = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = TOKENS | LAYERS | {"num_key_value_heads": 2, "head_dim": 16}
WHISPER = {"d_model": 64, "num_mel_bins": 16, "max_source_positions": 20} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 2, "ffn_dim": 96, "attention_heads": 4}.items()
}
T5 = {"d_model": 64, "d_ff": 96, "d_kv": 16, "num_layers": 2}
MOE = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]}
# Maps each architecture to its task and its settings.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": ("CausalLM", TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4}),
    "llama": ("CausalLM", DECODER),
    "qwen3": ("CausalLM", DECODER),
    "qwen3_moe": ("CausalLM", DECODER | MOE),
    "gemma2": ("CausalLM", DECODER),
    "bert": ("MaskedLM", TOKENS | LAYERS),
    "t5": ("Seq2SeqLM", TOKENS | T5 | {"decoder_start_token_id": 0}),
    "vit": ("ImageClassification", LAYERS | {"image_size": 32, "patch_size": 8}),
    "resnet": ("ImageClassification", RESNET),
    "whisper": ("SpeechSeq2Seq", TOKENS | WHISPER | {"decoder_start_token_id": 1}),
}


def batch_for(task: str) -> dict[str, torch.Tensor]:
    if task == "ImageClassification":
        return {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.arange(2)}
    if task == "SpeechSeq2Seq":
        return {"input_features": torch.randn(2, 16, 40), "labels": torch.randint(3, 128, (2, 6))}
    tokens = torch.randint(3, 128, (2, 12))
    mask = (torch.arange(12) < torch.tensor([[12], [9]])).long()
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


class Calls(TorchDispatchMode):
    """Counts the calls of pointwise and reduction operators on the NPU."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_tagged = {torch.Tag.pointwise, torch.Tag.reduction}.intersection(func.tags)
        is_on_npu = any(torch.is_tensor(x) and x.device.type == "npu" for x in tree_leaves(args))
        if is_on_npu and (is_tagged or any(word in func.__name__ for word in UNTAGGED)):
            self.counts[func.__name__] += 1
        return func(*args, **(kwargs or {}))


def step(model: Any, batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the loss and the gradients."""
    model.zero_grad()
    loss = model(**batch).loss
    loss.backward()
    gradients = [p.grad.flatten() for p in model.parameters() if p.grad is not None]
    return loss.detach(), torch.cat(gradients)


def objections(ttir: str, chip: str) -> list[str]:
    """Return what Huawei's compiler has against a kernel. Only its approval is remembered."""
    digest = hashlib.sha256(f"{chip} {number_locations(ttir).text}".encode()).hexdigest()
    if (approval := RECORDS / f"{digest}.accepted").exists():
        return []
    verdict = judge(ttir, chip)
    found = [problem.message for problem in verdict.problems]
    found += [f"A loop of single loads at {place}." for place in verdict.scalar_loops]
    if not verdict.accepted and not found:
        found.append(verdict.left_out)
    if not found:
        approval.touch()
    return found


def check(name: str) -> tuple[dict[str, Any], list[str]]:
    """Return the figures of one architecture, and what is wrong with it."""
    task, settings = MODELS[name]
    torch.manual_seed(0)
    torch.compiler.reset()
    config = hf.AutoConfig.for_model(name, **settings)
    eager = getattr(hf, f"AutoModelFor{task}").from_config(config).eval().npu()
    batch = {key: value.to("npu") for key, value in batch_for(task).items()}
    with Calls() as before:
        expected = step(eager, batch)
    # Some models complete their configuration in the first call, so they are copied after it.
    compiled = torch.compile(copy.deepcopy(eager), options={"npu_backend": "triton"})
    kernels: dict[str, str] = {}
    launcher.observers.append(lambda launch: kernels.update({launch.ttir: launch.name}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        step(compiled, batch)
    launcher.observers.pop()
    faults = [str(x.message) for x in caught if "is replaced by aclnn" in str(x.message)]
    with Calls() as after:
        found = step(compiled, batch)
    error = max(((x - y).norm() / y.norm()).item() for x, y in zip(found, expected, strict=True))
    if not error <= TOLERANCE:
        faults.append(f"The loss or the gradients are off by {error:.2g} of their norm.")
    for ttir, kernel in kernels.items():
        faults += [f"{kernel}, {chip}: {text}" for chip in CHIPS for text in objections(ttir, chip)]
    counts = {"kernels": len(kernels), "calls": before.counts.total(), "left": dict(after.counts)}
    return {"error": error, **counts}, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--again", action="store_true", help="do not skip what has passed")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(MODELS)}")
    os.environ["TORCH_NPU_VERIFY_KERNELS"] = "1"
    hf.logging.set_verbosity_error()
    RECORDS.mkdir(parents=True, exist_ok=True)
    failures, calls, left = [], 0, 0
    for name in options.names or MODELS:
        record = RECORDS / f"{name}-{fingerprint()[:16]}.json"
        is_known = record.exists() and not options.again
        figures, faults = (json.loads(record.read_text()), []) if is_known else check(name)
        if faults:
            failures.append(name)
            record.unlink(missing_ok=True)
        else:
            record.write_text(json.dumps(figures))
        remaining = sum(figures["left"].values())
        calls, left = calls + figures["calls"], left + remaining
        print(
            f"{name}: {'FAILED' if faults else 'passed'}, error {figures['error']:.1e}, "
            f"{figures['kernels']} kernels, {remaining} of {figures['calls']} calls left to aclnn",
            figures["left"],
        )
        print("".join(f"  {fault}\n" for fault in faults), end="", flush=True)
    print(f"{1 - left / calls:.1%} of {calls} pointwise and reduction calls are in kernels.")
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
