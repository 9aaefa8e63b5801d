"""Collectives that both adapters must compute correctly on the emulator. Needs two ranks."""

import torch
import torch.distributed as dist

import torch_npu


def rank_values() -> torch.Tensor:
    return torch.tensor([1.0, 2.0], device="npu") + 10 * dist.get_rank()


def all_reduce() -> None:
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        dist.all_reduce(values := rank_values().to(dtype))
        assert values.tolist() == [12, 14]


def broadcast_and_reduce() -> None:
    dist.broadcast(values := rank_values(), src=1)
    assert values.tolist() == [11, 12]
    dist.reduce(values := rank_values(), dst=1, op=dist.ReduceOp.MIN)
    assert values.tolist() == [1, 2]


def gather_and_scatter() -> None:
    rank = dist.get_rank()
    dist.all_gather_into_tensor(gathered := torch.empty(4, device="npu"), rank_values())
    assert gathered.tolist() == [1, 2, 11, 12]
    dist.reduce_scatter_tensor(shard := torch.empty(2, device="npu"), gathered)
    assert torch.equal(shard, 2 * rank_values())
    dist.scatter(shard, list(gathered.chunk(2)) if rank == 0 else None)
    assert torch.equal(shard, rank_values())
    dist.all_to_all_single(shard, rank_values())
    assert shard.tolist() == [1 + rank, 11 + rank]


def uneven_forms() -> None:
    rank = dist.get_rank()
    gathered, shard = torch.empty(3, device="npu"), torch.empty(rank + 1, device="npu")
    torch_npu.distributed.all_gather_into_tensor_uneven(gathered, rank_values()[: rank + 1], [1, 2])
    assert gathered.tolist() == [1, 11, 12]
    torch_npu.distributed.reduce_scatter_tensor_uneven(shard, gathered, [1, 2])
    assert shard.tolist() == [[2], [22, 24]][rank]


def send_and_receive() -> None:
    rank = dist.get_rank()
    (dist.recv if rank else dist.send)(values := rank_values(), 1 - rank)
    assert values.tolist() == [1, 2]
    batch = [
        dist.P2POp(dist.isend, rank_values(), 1 - rank),
        dist.P2POp(dist.irecv, values, 1 - rank),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert values.tolist() == [[11, 12], [1, 2]][rank]


PROGRAMS = (all_reduce, broadcast_and_reduce, gather_and_scatter, uneven_forms, send_and_receive)
