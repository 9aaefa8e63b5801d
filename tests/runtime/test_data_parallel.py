"""nn.DataParallel and torch.nn.parallel.comm on several NPUs, against one model on the CPU."""

import pytest
import torch


def data_parallel_matches_the_cpu(kind):
    import copy

    torch.manual_seed(0)
    reference = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 2))
    reference.register_buffer("count", torch.arange(3))
    # Two rows leave the third device without work, and seven do not divide evenly.
    for rows, source in ((7, "cpu"), (7, kind), (2, f"{kind}:2")):
        reference.zero_grad()
        model = torch.nn.DataParallel(copy.deepcopy(reference).to(kind))
        assert model.device_ids == [0, 1, 2]
        x = torch.randn(rows, 5, requires_grad=True)
        moved = x.detach().to(source).requires_grad_()
        expected, got = reference(x), model(moved)
        for output in (expected, got):
            output.square().sum().backward()
        assert got.device == torch.device("npu", 0)
        torch.testing.assert_close(got.cpu(), expected)
        torch.testing.assert_close(moved.grad.cpu(), x.grad)
        for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
            torch.testing.assert_close(ours.grad.cpu(), theirs.grad)

    with torch.autocast(kind, torch.bfloat16):
        assert model(x).dtype == torch.bfloat16
    devices = [torch.device(kind, index) for index in (0, 2)]
    with torch.no_grad():
        got = torch.nn.parallel.data_parallel(model.module, x, devices, output_device=1)
    assert got.device.index == 1
    torch.testing.assert_close(got.cpu(), expected)


def copies_between_devices(comm):
    x = torch.arange(12.0).view(2, 6)
    copies = comm.broadcast(x.npu(1), [0, 1, 2])
    assert [(c.device.index, c.tolist()) for c in copies] == [(i, x.tolist()) for i in range(3)]
    assert comm.reduce_add(copies, 2).cpu().equal(3 * x)
    assert comm.broadcast(-x, out=copies)[2].cpu().equal(-x)
    groups = comm.broadcast_coalesced([x.npu(), x[0].long().npu()], [0, 2])
    assert [t.tolist() for t in comm.reduce_add_coalesced(groups, 2)] == [
        (2 * x).tolist(),
        (2 * x[0]).tolist(),
    ]
    chunks = comm.scatter(x, [2, 0], chunk_sizes=[1, 5], dim=1)
    assert [(c.device.index, c.shape[1]) for c in chunks] == [(2, 1), (0, 5)]
    assert comm.gather(chunks, 1, "cpu").equal(x)
    comm.scatter(x + 1, dim=1, out=chunks)
    assert comm.gather(chunks, 1, out=torch.empty(2, 6).npu(1)).cpu().equal(x + 1)
    for call, message in (
        (lambda: comm.scatter(x, [0, 1], chunk_sizes=[2]), "2 devices, but 1 chunk sizes"),
        (lambda: comm.scatter(x, [0, 1], streams=[torch.npu.Stream(2)]), "Stream 0 is on npu:2"),
        (lambda: comm.broadcast(x[0], out=copies), "has the shape"),
        (lambda: comm.broadcast_coalesced([x.npu(1)], [0, 1]), "not on npu:0"),
        (lambda: comm.gather([x]), "not on an NPU"),
    ):
        with pytest.raises(RuntimeError, match=message):
            call()


@pytest.mark.emulator
@pytest.mark.parametrize("kind", ["npu", "cuda"])
def test_data_parallel_and_its_copies(run_python, kind):
    def script():
        import warnings

        import torch.cuda.comm

        warnings.filterwarnings("error", message=".*NCCL")
        data_parallel_matches_the_cpu(kind)
        copies_between_devices(torch.cuda.comm if kind == "cuda" else torch.nn.parallel.comm)

    transfer = int(kind == "cuda")
    run_python(script, NPU_EMU_DEVICES=3, NPU_EMU_JITTER=1, TORCH_TRANSFER_TO_NPU=transfer)
