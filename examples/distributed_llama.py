"""Train a small Llama on several NPUs, and print a loss that is the same for any number of them.

    torchrun --nproc-per-node 2 examples/distributed_llama.py --parallel fsdp --checkpoints runs

With --checkpoints it saves after each step, and resumes from the last one saved, on any number of
ranks. Run without torchrun, it trains in one process.
"""

import argparse
import os
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

VOCAB_SIZE, HIDDEN, HEAD_DIM, LAYERS, LENGTH, BATCH = 64, 64, 16, 4, 16, 8


def apply_rotary(x):
    frequencies = 10000 ** -(torch.arange(0, HEAD_DIM, 2, device=x.device) / HEAD_DIM)
    angles = torch.outer(torch.arange(x.size(-2), device=x.device), frequencies)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(HIDDEN), nn.RMSNorm(HIDDEN)
        self.q, self.k, self.v, self.out = (nn.Linear(HIDDEN, HIDDEN, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(HIDDEN, 2 * HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(2 * HIDDEN, HIDDEN, bias=False)

    def forward(self, x):
        h = self.attention_norm(x)
        q, k, v = (
            f(h).unflatten(-1, (-1, HEAD_DIM)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        mixed = F.scaled_dot_product_attention(apply_rotary(q), apply_rotary(k), v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        h = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


def llama():
    torch.manual_seed(0)
    embedding, layers = nn.Embedding(VOCAB_SIZE, HIDDEN), [Layer() for _ in range(LAYERS)]
    return nn.Sequential(
        embedding, *layers, nn.RMSNorm(HIDDEN), nn.Linear(HIDDEN, VOCAB_SIZE, bias=False)
    )


def batch(step):
    """Return sequences of consecutive token ids, and the next token at each position."""
    starts = torch.randint(VOCAB_SIZE, (BATCH, 1), generator=torch.Generator().manual_seed(step))
    tokens = (starts + torch.arange(LENGTH + 1)) % VOCAB_SIZE
    return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def loss_of(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def parallelize(model, kind):
    """Return this rank's model, and a function that runs a batch forward and backward."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    layers = list(model)[1:-2]
    if kind == "pipeline":
        boundaries = [0, *(1 + LAYERS * stage // ranks for stage in range(1, ranks)), len(model)]
        model = model[boundaries[rank] : boundaries[rank + 1]]
        stage = PipelineStage(model, rank, ranks, torch.device("npu", torch.npu.current_device()))
        schedule = ScheduleGPipe(stage, n_microbatches=4, loss_fn=loss_of)

        def pipeline_step(tokens, targets):
            losses = []
            schedule.step(*([tokens] if rank == 0 else []), target=targets, losses=losses)
            loss = torch.stack(losses).mean().detach() if losses else torch.zeros((), device="npu")
            dist.broadcast(loss, src=ranks - 1)
            return loss

        return model, pipeline_step

    mesh = dist.init_device_mesh("npu", (ranks,))
    if kind == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    elif kind == "fsdp":
        for module in (*layers, model):
            fully_shard(module, mesh=mesh)
    else:
        for layer in layers:
            plan = {name: ColwiseParallel() for name in ("q", "k", "v", "gate", "up")}
            plan |= {name: RowwiseParallel() for name in ("out", "down")}
            parallelize_module(layer, mesh, plan)

    def parallel_step(tokens, targets):
        if kind != "tensor":
            tokens, targets = tokens.chunk(ranks)[rank], targets.chunk(ranks)[rank]
        loss = loss_of(model(tokens), targets)
        loss.backward()
        dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
        return loss

    return model, parallel_step


def saved_steps(folder):
    """Return the steps with a complete checkpoint. The metadata file is written last."""
    return [int(path.parent.name) for path in folder.glob("*/.metadata")]


def train(kind, steps, checkpoints=None):
    """Yield each step's number and loss."""
    model, backward = parallelize(llama().npu(), kind)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, foreach=False)

    def state():
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    first = max(saved_steps(checkpoints), default=0) if checkpoints else 0
    if first:
        dcp.load(loaded := state(), checkpoint_id=checkpoints / str(first))
        set_state_dict(
            model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
        )
    for step in range(first + 1, steps + 1):
        loss = backward(*(part.npu() for part in batch(step)))
        optimizer.step()
        optimizer.zero_grad()
        if checkpoints:
            dcp.save(state(), checkpoint_id=checkpoints / str(step))
        yield step, loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parallel", choices=["ddp", "fsdp", "tensor", "pipeline"], default="ddp")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--checkpoints", type=Path)
    parser.add_argument(
        "--timeout", type=int, default=300, help="the collectives' timeout, in seconds"
    )
    args = parser.parse_args()

    torch.npu.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    alone = {} if "RANK" in os.environ else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group("hccl", timeout=timedelta(seconds=args.timeout), **alone)
    for step, loss in train(args.parallel, args.steps, args.checkpoints):
        if dist.get_rank() == 0:
            print(f"step {step} loss {loss:.5f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
