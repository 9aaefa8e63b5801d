"""Every rank trains a compiled model under DDP, and compares it with one process on the CPU."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn

from tests.support import assert_matches

RANK, SIZE = dist.get_rank(), dist.get_world_size()
COMPILE_SETTINGS = [
    {"backend": "aot_eager"},
    {"backend": "npugraphs"},
    {"backend": "npugraph_ex"},
    {"options": {"npu_backend": "dvm"}},
    {"backend": "inductor"},
    {"mode": "reduce-overhead"},
]


@pytest.mark.parametrize("settings", COMPILE_SETTINGS, ids=str)
def test_ddp(settings):
    torch.compiler.reset()
    reference = nn.Sequential(nn.Linear(64, 600), nn.Tanh(), nn.Linear(600, 600), nn.Linear(600, 4))
    model = nn.parallel.DistributedDataParallel(copy.deepcopy(reference).npu(), bucket_cap_mb=1)
    compiled = torch.compile(model, **settings)
    for _ in range(4):
        batches = torch.randn(SIZE, 3, 64)
        compiled(batches[RANK].npu()).square().mean().backward()
        reference(batches).square().mean().backward()
        assert_matches(*([p.grad for p in side.parameters()] for side in (model, reference)))


@pytest.mark.parametrize("backend", ["npugraphs", "inductor"])
def test_a_collective_in_the_graph(backend):
    torch.compiler.reset()
    total = torch.compile(
        lambda x: functional.all_reduce(x * 2, "sum", dist.group.WORLD) + 1, backend=backend
    )
    for step in range(4):
        assert (
            total(torch.full((2,), float(step), device="npu")).tolist() == [2 * step * SIZE + 1] * 2
        )
