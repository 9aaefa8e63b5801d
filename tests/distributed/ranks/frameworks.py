"""Llama from transformers reproduces the CPU's losses under accelerate and DeepSpeed."""

import os

import pytest
import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

STEPS = 3
TOKENS = torch.randint(64, (STEPS, 4, 16), generator=torch.Generator().manual_seed(0))


def llama():
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 128}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes))
    return model, torch.optim.AdamW(model.parameters(), lr=3e-3)


def check_losses(model, train_step):
    reference, optimizer = llama()
    for tokens in TOKENS:
        own = tokens.chunk(dist.get_world_size())[dist.get_rank()].npu()
        train_step(loss := model(own, labels=own).loss)
        dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
        (want := reference(tokens, labels=tokens).loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        assert loss.item() == pytest.approx(want.item(), abs=1e-4)


def test_accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator()
    assert accelerator.device == torch.device("npu", int(os.environ["LOCAL_RANK"]))
    model, optimizer = accelerator.prepare(*llama())

    def train_step(loss):
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()

    check_losses(model, train_step)


@pytest.mark.parametrize("stage", [2, 3])
def test_deepspeed(stage):
    import deepspeed

    model, optimizer = llama()
    buckets = {"reduce_bucket_size": 50_000, "allgather_bucket_size": 50_000}
    config = {
        "train_batch_size": 4,
        "gradient_clipping": 0,
        "zero_optimization": {"stage": stage, **buckets},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)

    def train_step(loss):
        engine.backward(loss)
        engine.step()

    check_losses(engine, train_step)
