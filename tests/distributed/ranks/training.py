"""Trains the example's Llama with each parallelism strategy, and compares losses with the CPU."""

import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from examples.distributed_llama import batch, llama, loss_of, train

STEPS = 4


@pytest.fixture(scope="module")
def cpu_losses():
    model, losses = llama(), {}
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(1, STEPS + 1):
        tokens, targets = batch(step)
        (loss := loss_of(model(tokens), targets)).backward()
        optimizer.step()
        optimizer.zero_grad()
        losses[step] = loss.item()
    return losses


@pytest.mark.parametrize("kind", ["ddp", "fsdp", "tensor", "pipeline"])
def test_the_loss_is_that_of_one_process(kind, cpu_losses):
    assert dict(train(kind, STEPS)) == pytest.approx(cpu_losses, abs=1e-4)


def test_four_ranks_save_and_two_resume(cpu_losses):
    steps = [1, 2] if dist.get_world_size() == 4 else [3, 4]
    losses = dict(train("fsdp", steps[-1], Path(os.environ["CHECKPOINTS"])))
    assert losses == pytest.approx({step: cpu_losses[step] for step in steps}, abs=1e-4)
