"""The collectives that HCCL skips or refuses on the 310P."""

import pytest
import torch
import torch.distributed as dist

from tests.distributed.ranks import collectives
from tests.distributed.ranks.collectives import LAST, RANK, RANKS, assert_equal, strided, values


@pytest.mark.parametrize("op", collectives.REDUCE_FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float16", "int16", "int64"])
def test_reductions(dtype, op):
    collectives.test_reductions(strided, dtype, op)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_broadcast_and_scatter(dtype):
    each = [values(rank, 4, 3, dtype=dtype) for rank in RANKS]
    dist.broadcast(tensor := strided(each[RANK]), LAST)
    assert_equal(tensor, each[LAST])
    pieces = [piece.npu() for piece in each] if RANK == LAST else None
    dist.scatter(tensor := strided(torch.zeros_like(each[0])), pieces, LAST)
    assert_equal(tensor, each[RANK])
