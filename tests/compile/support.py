"""Fixtures and helpers for the torch.compile tests."""

import collections

import pytest
import torch
import transformers as hf

import torch_npu
import torchair

BACKENDS = {
    "npugraphs": {"backend": "npugraphs"},
    "npugraph_ex": {"backend": "npugraph_ex"},
    "torchair": {"backend": torchair.get_npu_backend()},
    "dvm": {"options": {"npu_backend": "dvm", "triton.cudagraphs": True}},
    "inductor": {},
    "reduce-overhead": {"mode": "reduce-overhead"},
}


def compiled_with(backend, function, **settings):
    return torch.compile(function, **BACKENDS[backend], **settings)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()


@pytest.fixture
def graphs(monkeypatch):
    """Count graph captures and replays."""
    counts = collections.Counter()
    for name in ("capture_end", "replay"):

        def counted(self, name=name):
            counts[name.removesuffix("_end")] += 1
            getattr(torch_npu._C.Graph, name)(self)

        monkeypatch.setattr(torch.npu.NPUGraph, name, counted)
    return counts


def llama():
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    config = hf.LlamaConfig(vocab_size=64, num_hidden_layers=1, num_key_value_heads=2, **sizes)
    return hf.LlamaForCausalLM(config)


def loss_and_gradients(model, run, tokens):
    model.zero_grad()
    loss = run(input_ids=tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]
