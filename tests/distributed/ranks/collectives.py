"""Collectives. All ranks run these tests in lockstep, and compute the expected values locally."""

import copy
import functools
import json
import pickle

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed import ReduceOp
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import torch_npu
from tests.support import assert_matches, keep_busy

RANK, SIZE = dist.get_rank(), dist.get_world_size()
RANKS = range(SIZE)
LAST = SIZE - 1
REDUCED = "float32 float16 bfloat16 float64 int8 int16 int32 int64 uint8 bool".split()  # noqa: SIM905
MOVED = ["float32", "float64", "bool", "uint8", "complex64"]
REDUCE_FUNCTIONS = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
}


def values(rank, *shape, dtype="float32"):
    """Return small integers, which every dtype reduces exactly."""
    numbers = torch.randint(4, shape, generator=torch.Generator().manual_seed(rank))
    return numbers.to(getattr(torch, dtype))


def total(*shape, dtype="float32", op="SUM"):
    return functools.reduce(
        REDUCE_FUNCTIONS[op], (values(rank, *shape, dtype=dtype) for rank in RANKS)
    )


def strided(tensor):
    """Copy the values to a non-contiguous NPU tensor with a storage offset."""
    wide = torch.zeros(*tensor.shape, 2, dtype=tensor.dtype, device="npu")
    return wide[..., 1].copy_(tensor)


def assert_equal(got, want):
    assert_matches(got, want, tolerance=0)


@pytest.fixture(params=[torch.Tensor.npu, strided], ids=["plain", "strided"])
def to_device(request):
    return request.param


@pytest.mark.parametrize("op", REDUCE_FUNCTIONS)
@pytest.mark.parametrize("dtype", REDUCED)
def test_reductions(to_device, dtype, op):
    mine, want = values(RANK, SIZE, 5, dtype=dtype), total(SIZE, 5, dtype=dtype, op=op)
    everywhere, at_root, whole, part = (to_device(t) for t in (mine, mine, mine, mine[0]))
    dist.all_reduce(everywhere, getattr(ReduceOp, op))
    dist.reduce(at_root, LAST, getattr(ReduceOp, op))
    dist.reduce_scatter_tensor(part, whole.flatten(), getattr(ReduceOp, op))
    assert_equal([everywhere, at_root, part], [want, want if RANK == LAST else mine, want[RANK]])
    assert_equal(whole, mine)


@pytest.mark.parametrize("count", [0, 1, SIZE + 1, 3_500_001])
def test_lengths_that_are_not_a_multiple_of_the_world_size(count):
    dist.all_reduce(tensor := values(RANK, count).npu())
    assert_equal(tensor, total(count))


def test_average_and_premultiplied_sum():
    for dtype, want in (("float32", total(9) / SIZE), ("int64", total(9, dtype="int64") // SIZE)):
        dist.all_reduce(tensor := values(RANK, 9, dtype=dtype).npu(), ReduceOp.AVG)
        assert_matches(tensor, want)
    for factor in (RANK + 1.0, torch.tensor([RANK + 1.0], device="npu")):
        op = torch_npu.distributed._make_hccl_premul_sum(factor)
        dist.all_reduce(tensor := values(RANK, 9).npu(), op)
        assert_equal(tensor, sum(values(rank, 9) * (rank + 1) for rank in RANKS))


def test_max_propagates_nan():
    dist.all_reduce(tensor := (1 / torch.eye(SIZE)[RANK].sub(1) * 0).npu(), ReduceOp.MAX)
    assert tensor.isnan().all()


@pytest.mark.parametrize("dtype", MOVED)
def test_collectives_that_only_move_data(to_device, dtype):
    each = [values(rank, SIZE, 3, dtype=dtype) for rank in RANKS]
    mine, blank = each[RANK], torch.zeros_like(each[0])

    dist.broadcast(tensor := to_device(mine), LAST)
    assert_equal(tensor, each[LAST])
    dist.all_gather(pieces := [to_device(blank) for _ in RANKS], to_device(mine))
    assert_equal(pieces, each)
    dist.all_gather_into_tensor(tensor := to_device(blank.repeat(SIZE, 1)), to_device(mine))
    assert_equal(tensor, torch.cat(each))
    pieces = [to_device(blank) for _ in RANKS] if RANK == LAST else None
    dist.gather(to_device(mine), pieces, LAST)
    if pieces:
        assert_equal(pieces, each)
    dist.scatter(
        tensor := to_device(blank), [*map(to_device, each)] if RANK == LAST else None, LAST
    )
    assert_equal(tensor, mine)
    dist.all_to_all_single(tensor := to_device(mine), tensor)
    assert_equal(tensor, torch.stack([theirs[RANK] for theirs in each]))


def test_uneven_splits(to_device):
    rows = list(RANKS)  # the first rank has none
    each = [values(rank, rank, 2) for rank in RANKS]
    whole = to_device(torch.zeros(sum(rows), 2))
    torch_npu.distributed.all_gather_into_tensor_uneven(whole, to_device(each[RANK]), rows)
    assert_equal(whole, torch.cat(each))
    part, whole = to_device(torch.zeros(RANK, 2)), to_device(values(RANK, sum(rows), 2))
    torch_npu.distributed.reduce_scatter_tensor_uneven(part, whole, rows)
    assert_equal(part, total(sum(rows), 2).split(rows)[RANK])

    want = [values(rank, sum(rows), 2).split(rows)[RANK] for rank in RANKS]
    received = to_device(torch.zeros(SIZE * RANK, 2))
    dist.all_to_all_single(received, whole, [RANK] * SIZE, rows)
    assert_equal(received, torch.cat(want))
    dist.all_to_all(
        pieces := [to_device(torch.zeros(RANK, 2)) for _ in RANKS], list(whole.split(rows))
    )
    assert_equal(pieces, want)


def test_fractal_and_conjugated_tensors(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)
    matrix = torch_npu.npu_format_cast(values(RANK, 20, 18, dtype="float16").npu(), 29)
    dist.all_reduce(matrix[3:])
    assert_equal(matrix[3:].clone(), total(20, 18, dtype="float16")[3:])
    pieces = torch.zeros(SIZE, dtype=torch.complex64, device="npu")
    dist.group.WORLD._allgather_base(pieces, torch.tensor([RANK * 1j]).npu().conj()).wait()
    assert_equal(pieces, torch.arange(SIZE) * -1j)


def test_send_and_receive(to_device):
    tensor = to_device(values(RANK, 6))
    if RANK > 0:
        dist.recv(tensor, RANK - 1)
    if RANK < LAST:
        dist.send(tensor, RANK + 1)
    assert_equal(tensor, values(0, 6))

    received = [to_device(torch.zeros(6)) for _ in RANKS]
    batch = [dist.P2POp(dist.isend, to_device(values(RANK, 6) + peer), peer) for peer in RANKS]
    batch += [dist.P2POp(dist.irecv, received[peer], peer) for peer in RANKS]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert_equal(received, [values(rank, 6) + RANK for rank in RANKS])


def test_coalescing():
    tensors = [values(RANK, count).npu() for count in (3, 8)]
    with dist._coalescing_manager(device=tensors[0].device, async_ops=True) as manager:
        for tensor in tensors:
            dist.all_reduce(tensor)
    manager.wait()
    assert_equal(tensors, [total(3), total(8)])


def test_objects():
    dist.all_gather_object(objects := [None] * SIZE, {"rank": RANK})
    assert objects == [{"rank": rank} for rank in RANKS]


def test_work_is_ordered_by_stream():
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        tensor = keep_busy()[0] * 768 * (RANK + 1)
        work = dist.all_reduce(tensor, async_op=True)
        doubled = work.get_future().then(lambda done: done.value()[0] * 2)
    work.wait()
    assert_matches(
        [tensor, doubled.wait()],
        [torch.full((768,), SIZE * (SIZE + 1) / 2 * k) for k in (1, 2)],
        1e-3,
    )
    assert work.is_completed()


def test_a_freed_input_is_not_reused_early():
    gathered = torch.empty(SIZE, 1000, device="npu")
    if RANK == LAST:
        keep_busy()
    dist.all_gather_into_tensor(gathered, torch.ones(1, 1000, device="npu"), async_op=True)
    later_allocations = [torch.full((1000,), 7.0, device="npu") for _ in range(8)]
    torch.npu.synchronize()
    assert gathered.eq(1).all() and later_allocations[0].eq(7).all()


def test_memory_is_reused_after_a_wait():
    keep_busy()
    dist.all_reduce(tensor := torch.ones(3_000_000, device="npu"))
    active = torch.npu.memory_stats()["active_bytes.all.current"]
    del tensor
    assert torch.npu.memory_stats()["active_bytes.all.current"] <= active - 12_000_000


def test_a_graph_replays_a_collective():
    tensor, graph = torch.zeros(4, device="npu"), torch.npu.NPUGraph()
    dist.all_reduce(tensor)
    with torch.npu.graph(graph):
        dist.all_reduce(result := tensor * 2)
    for shift in range(2):
        tensor.copy_(values(RANK, 4) + shift)
        graph.replay()
        assert_equal(result, 2 * (total(4) + SIZE * shift))


def test_subgroups_and_their_options():
    options = torch_npu._C._distributed_c10d.ProcessGroupHCCL.Options()
    options.hccl_config = {"group_name": "ends", "hccl_buffer_size": 3}
    made = dist.new_group([0, LAST], pg_options=options)
    split = dist.split_group(split_ranks=[[0, LAST]])
    if RANK not in (0, LAST):
        return
    assert made._get_backend(torch.device("npu")).get_hccl_comm_name(RANK) == "ends"
    free = torch.npu.mem_get_info()[0]
    dist.destroy_process_group(made)
    assert torch.npu.mem_get_info()[0] - free >= 2 * 3 * 2**20
    dist.all_reduce(tensor := values(RANK, 5).npu(), group=split)
    assert_equal(tensor, values(0, 5) + values(LAST, 5))


def test_functional_collectives_and_dtensor():
    assert_equal(
        functional.all_reduce(values(RANK, 5).npu(), "sum", dist.group.WORLD) + 0, total(5)
    )
    mesh = dist.init_device_mesh("npu", (SIZE,))
    a, b = values(0, 7, 2 * SIZE), values(1, 2 * SIZE, 4)
    matmul = distribute_tensor(a, mesh, [Shard(1)]) @ distribute_tensor(b, mesh, [Shard(0)])
    moved = matmul.redistribute(mesh, [Shard(0)]).redistribute(mesh, [Shard(1)])
    assert_equal(moved.redistribute(mesh, [Replicate()]).to_local() + 0, a @ b)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_rms_norm_of_a_sharded_tensor(dim):
    mesh = dist.init_device_mesh("npu", (SIZE,))
    x, gamma = (
        torch.randn(SIZE + 1, SIZE, 12, requires_grad=True),
        torch.randn(12, requires_grad=True),
    )
    (want := nn.functional.rms_norm(x, [12], gamma, 1e-6)).sin().sum().backward()
    parts = distribute_tensor(x, mesh, [Shard(dim)]), distribute_tensor(gamma, mesh, [Replicate()])
    got = torch_npu.npu_rms_norm(*parts)[0]
    got.sin().sum().backward()
    assert dim == 2 or got.placements == (Shard(dim),)
    results = got, *(part.grad for part in parts)
    assert_matches([result.full_tensor() for result in results], [want, x.grad, gamma.grad])


@pytest.mark.parametrize("wrapper", [nn.parallel.DistributedDataParallel, FullyShardedDataParallel])
def test_synchronized_batch_norm_trains_as_on_one_batch(wrapper):
    reference = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(36, 2))
    model = wrapper(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(reference)).npu())
    images = torch.randn(SIZE, 4, 3, 5, 5)
    outputs = []
    for net, batch in ((model, images[RANK].npu()), (reference, images.flatten(0, 1))):
        net(batch).square().mean().backward()
        torch.optim.SGD(net.parameters(), lr=0.1).step()
        outputs.append(net.eval()(images[0].to(batch.device)))
    assert_matches(*outputs)


def test_bad_arguments_are_named_and_do_no_harm():
    tensor = torch.ones(SIZE, device="npu")
    other = torch.ones(1, device=f"npu:{(RANK + 1) % SIZE}")
    options = dist.ProcessGroupHCCL.Options()
    options.hccl_config = {"hccl_bufer_size": 1}
    for message, call in {
        "no bitwise": lambda: dist.all_reduce(tensor.int(), ReduceOp.BOR),
        "AVG with boolean": lambda: dist.all_reduce(tensor.bool(), ReduceOp.AVG),
        "cannot take a tensor on npu": lambda: dist.all_reduce(other),
        f"needs {SIZE * SIZE} elements": lambda: dist.all_gather_into_tensor(tensor, tensor),
        "a tensor for each": lambda: dist.all_gather([tensor], tensor),
        "cannot split": lambda: dist.all_to_all_single(tensor, tensor, [9] * SIZE, [1] * SIZE),
        "ranks, not 99": lambda: dist.group.WORLD.broadcast(tensor, 99),
        'no key "hccl_bufer_size"': lambda: dist.ProcessGroupHCCL(dist.HashStore(), 0, 1, options),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    dist.all_reduce(tensor)
    assert tensor.eq(SIZE).all()


def test_the_flight_recorder_lists_operations():
    dist.all_reduce(torch.ones(2, 3, device="npu"))
    dist.barrier()
    entries = pickle.loads(torch_npu._C._distributed_c10d._dump_hccl_trace())["entries"]
    assert [entry["profiling_name"] for entry in entries[-2:]] == [
        "hccl:all_reduce",
        "hccl:all_reduce_barrier",
    ]
    assert entries[-2]["input_sizes"] == [[2, 3]] and entries[-1]["state"] == "completed"


@pytest.mark.parametrize("dim", [0, 1])
def test_attention_of_sharded_tensors(dim):
    mesh = dist.init_device_mesh("npu", (SIZE,))
    operands = [torch.randn(SIZE, 2 * SIZE, 5, 16, requires_grad=True) for _ in range(3)]
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)
    want = nn.functional.scaled_dot_product_attention(*operands, ~later, scale=0.5)
    want.sin().sum().backward()
    parts = [distribute_tensor(operand, mesh, [Shard(dim)]) for operand in operands]
    got = torch_npu.npu_fusion_attention(
        *parts, 2 * SIZE, "BNSD", atten_mask=later.npu(), scale=0.5
    )[0]
    got.sin().sum().backward()
    assert got.placements == (Shard(dim),)
    results = got, *(part.grad for part in parts)
    assert_matches(
        [result.full_tensor() for result in results], [want, *(x.grad for x in operands)]
    )


@pytest.mark.parametrize("surplus", [-1, 0, 3])
def test_reduce_scatter_of_a_list_that_does_not_match_the_ranks(surplus, capfd):
    count = 4 * SIZE + surplus
    part = torch.empty(4, device="npu")
    dist.reduce_scatter(part, [values(RANK, count).npu()])
    assert (f"has {count}" in capfd.readouterr().err) == bool(surplus)  # c10d warns on stderr
    assert_equal(part, torch.cat([total(count), torch.zeros(1)]).split(4)[RANK])


def test_a_trace_links_a_collective_to_its_call(tmp_path):
    tensor = torch.ones(4, device="npu")
    with torch_npu.profiler.profile() as recorder:
        dist.all_reduce(tensor)
    recorder.export_chrome_trace(str(tmp_path / f"{RANK}.json"))
    events = json.loads((tmp_path / f"{RANK}.json").read_text())
    (collective,) = [event for event in events if event.get("cat") == "kernel"]
    assert (collective["name"], collective["args"]["Group size"]) == ("hccl:all_reduce", str(SIZE))
    links = [
        event["ph"] for event in events if event.get("id") == collective["args"]["correlation"]
    ]
    assert sorted(links) == ["f", "s"]
