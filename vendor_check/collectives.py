"""Collectives that both adapters must compute correctly on the emulator. Needs two ranks."""

import os

import torch
import torch.distributed as dist

import torch_npu

RANK = int(os.environ["RANK"])


def rank_values() -> torch.Tensor:
    return torch.tensor([1.0, 2.0], device="npu") + 10 * RANK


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
    dist.all_gather_into_tensor(gathered := torch.empty(4, device="npu"), rank_values())
    assert gathered.tolist() == [1, 2, 11, 12]
    dist.reduce_scatter_tensor(shard := torch.empty(2, device="npu"), gathered)
    assert torch.equal(shard, 2 * rank_values())
    dist.scatter(shard, list(gathered.chunk(2)) if RANK == 0 else None)
    assert torch.equal(shard, rank_values())
    dist.all_to_all_single(shard, rank_values())
    assert shard.tolist() == [1 + RANK, 11 + RANK]


def uneven_forms() -> None:
    gathered, shard = torch.empty(3, device="npu"), torch.empty(RANK + 1, device="npu")
    torch_npu.distributed.all_gather_into_tensor_uneven(gathered, rank_values()[: RANK + 1], [1, 2])
    assert gathered.tolist() == [1, 11, 12]
    torch_npu.distributed.reduce_scatter_tensor_uneven(shard, gathered, [1, 2])
    assert shard.tolist() == [[2], [22, 24]][RANK]


def send_and_receive() -> None:
    (dist.recv if RANK else dist.send)(values := rank_values(), 1 - RANK)
    assert values.tolist() == [1, 2]
    batch = [
        dist.P2POp(dist.isend, rank_values(), 1 - RANK),
        dist.P2POp(dist.irecv, values, 1 - RANK),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert values.tolist() == [[11, 12], [1, 2]][RANK]


if __name__ == "__main__":
    torch_npu.npu.set_device(RANK)
    dist.init_process_group("hccl")
    programs = all_reduce, broadcast_and_reduce, gather_and_scatter, uneven_forms, send_and_receive
    for program in programs:
        program()
        if RANK == 0:
            print(program.__name__)
    dist.destroy_process_group()
