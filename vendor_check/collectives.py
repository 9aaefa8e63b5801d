"""Collectives, which each adapter must get right on the emulator's HCCL. For two ranks."""

import os

import torch
import torch.distributed as dist

import torch_npu

RANK = int(os.environ["RANK"])


def own_values() -> torch.Tensor:
    return torch.tensor([1.0, 2.0], device="npu") + 10 * RANK


def all_reduce() -> None:
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        dist.all_reduce(values := own_values().to(dtype))
        assert values.tolist() == [12, 14]


def broadcast_and_reduce() -> None:
    dist.broadcast(values := own_values(), src=1)
    assert values.tolist() == [11, 12]
    dist.reduce(values := own_values(), dst=1, op=dist.ReduceOp.MIN)
    assert values.tolist() == [1, 2]


def gather_and_scatter() -> None:
    dist.all_gather_into_tensor(whole := torch.empty(4, device="npu"), own_values())
    assert whole.tolist() == [1, 2, 11, 12]
    dist.reduce_scatter_tensor(part := torch.empty(2, device="npu"), whole)
    assert torch.equal(part, 2 * own_values())
    dist.scatter(part, list(whole.chunk(2)) if RANK == 0 else None)
    assert torch.equal(part, own_values())
    dist.all_to_all_single(part, own_values())
    assert part.tolist() == [1 + RANK, 11 + RANK]


def uneven_forms() -> None:
    whole, part = torch.empty(3, device="npu"), torch.empty(RANK + 1, device="npu")
    torch_npu.distributed.all_gather_into_tensor_uneven(whole, own_values()[: RANK + 1], [1, 2])
    assert whole.tolist() == [1, 11, 12]
    torch_npu.distributed.reduce_scatter_tensor_uneven(part, whole, [1, 2])
    assert part.tolist() == [[2], [22, 24]][RANK]


def send_and_receive() -> None:
    (dist.recv if RANK else dist.send)(values := own_values(), 1 - RANK)
    assert values.tolist() == [1, 2]
    batch = [
        dist.P2POp(dist.isend, own_values(), 1 - RANK),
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
