"""Compares a training step of tiny transformers models on the NPU with one on the CPU."""

import copy
from typing import Any

import torch
import transformers as hf

_TOKENS = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_LAYERS = {
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}

MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "gpt2": (hf.AutoModelForCausalLM, _TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4}),
    "llama": (hf.AutoModelForCausalLM, _TOKENS | _LAYERS | {"num_key_value_heads": 2}),
    "bert": (hf.AutoModelForMaskedLM, _TOKENS | _LAYERS),
    "resnet": (
        hf.AutoModelForImageClassification,
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
    ),
}


def batch(name: str) -> dict[str, torch.Tensor]:
    if name == "resnet":
        return {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.tensor([1, 0])}
    tokens = torch.randint(3, 96, (2, 16))
    visible = (torch.arange(16) < torch.tensor([[16], [11]])).long()
    return {"input_ids": tokens, "attention_mask": visible, "labels": tokens}


def _step(model: Any, inputs: dict[str, torch.Tensor], device: str) -> list[torch.Tensor]:
    """Return the loss, the gradients and the updated weights."""
    model = copy.deepcopy(model).to(device)
    loss = model(**{name: tensor.to(device) for name, tensor in inputs.items()}).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    torch.optim.AdamW(model.parameters()).step()
    weights = [weight for weight in model.parameters() if weight.grad is not None]
    groups = [[loss], [weight.grad for weight in weights], weights]
    return [torch.cat([tensor.detach().cpu().flatten() for tensor in group]) for group in groups]


def check_model(name: str) -> None:
    factory, settings = MODELS[name]
    torch.manual_seed(0)
    model = factory.from_config(hf.AutoConfig.for_model(name, **settings)).eval()
    inputs = batch(name)
    results = zip(_step(model, inputs, "npu"), _step(model, inputs, "cpu"), strict=True)
    for what, (got, want) in zip(("loss", "gradients", "weights"), results, strict=True):
        error = float((got - want).norm() / want.norm())
        if not error < 2e-3:
            raise AssertionError(f"the {what} are off by {error:.2g} of their norm")
