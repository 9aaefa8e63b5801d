"""Copies between the host and the device, and saving and loading device tensors."""

import copy
import itertools
import random

import pytest
import torch

from tests.support import assert_matches, keep_busy

DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int16,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
]


def random_view(rng, shape, dtype, may_repeat):
    """Return a base tensor, and a function that takes one random view of a tensor like it."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 2]) for _ in shape]
    repeated = may_repeat and shape and rng.random() < 0.3
    base = torch.randint(
        0,
        100,
        [2 * shape[d] + 1 for d in order] if rng.random() < 0.6 else [shape[d] for d in order],
    )
    gapped = base.numel() != torch.Size(shape).numel()

    def view(tensor):
        if gapped:
            tensor = tensor[tuple(slice(1, 1 + shape[d] * steps[d], steps[d]) for d in order)]
        tensor = tensor.permute([order.index(d) for d in range(len(shape))])
        return tensor[:1].expand(shape) if repeated else tensor

    return base.to(dtype), view


@pytest.mark.parametrize(("source", "target"), [("cpu", "npu"), ("npu", "cpu"), ("npu", "npu")])
def test_any_view_copies_to_any_view(source, target):
    rng = random.Random(0)
    for _ in range(200):
        shape = [rng.randint(1, 4) for _ in range(rng.choice([0, 1, 2, 3, 4]))]
        values, read = random_view(rng, shape, rng.choice(DTYPES), may_repeat=True)
        base, write = random_view(rng, shape, rng.choice(DTYPES), may_repeat=False)
        ours = [values.to(source, copy=True), base.to(target, copy=True)]
        if rng.random() < 0.5:
            ours = [t.pin_memory() if t.is_cpu else t for t in ours]
        write(ours[1]).copy_(read(ours[0]), non_blocking=rng.random() < 0.5)
        torch.npu.synchronize()
        write(base).copy_(read(values))
        assert torch.equal(ours[1].cpu(), base)


def test_more_than_eight_dimensions():
    x = torch.randn([2] * 10)
    order = [9, 0, 8, 1, 7, 2, 6, 3, 5, 4]
    assert_matches(x.npu().permute(order).contiguous(), x.permute(order), 0)


@pytest.mark.parametrize(
    ("source", "target"), list(itertools.product(["cpu", "npu"], repeat=2))[1:]
)
def test_conjugate_and_negative_views(source, target):
    x = torch.randn(3, dtype=torch.complex64)
    assert torch.equal(
        torch.empty_like(x, device=target).copy_(x.to(source).conj()).cpu(), x.conj()
    )
    assert torch.equal(torch.empty(3, device=target).copy_(x.to(source).conj().imag).cpu(), -x.imag)


def test_a_dtype_that_the_chip_cannot_compute_in_can_still_be_moved():
    x = torch.randn(3, 4).to(torch.float8_e4m3fn)
    assert torch.equal(x.npu().T.contiguous().cpu().float(), x.T.float())


def test_a_conversion_copies_exactly_when_asked():
    x = torch.ones(3, device="npu")
    assert x.to("npu", torch.float32) is x
    x.to("npu", copy=True).zero_()
    assert x.sum().item() == 3


def test_a_pageable_source_may_change_after_a_non_blocking_upload():
    for size in (16, 2 << 20):
        source = torch.ones(size)
        keep_busy()
        uploaded = source.to("npu", non_blocking=True)
        source.fill_(2)
        assert uploaded.max().item() == 1


@pytest.mark.parametrize("through_numpy", [False, True])
def test_a_pinned_block_is_not_reused_while_it_uploads(through_numpy):
    keep_busy()
    staging = torch.ones(4096, pin_memory=True)
    part = torch.from_numpy(staging.numpy()[100:]) if through_numpy else staging[100:]
    assert part.is_pinned()
    uploaded = part.to("npu", non_blocking=True)
    del staging, part
    torch.full((4096,), 7.0, pin_memory=True)
    assert uploaded.max().item() == 1


def test_a_non_blocking_download_is_pinned_and_complete_after_a_wait():
    result = keep_busy().to("cpu", non_blocking=True)
    assert result.is_pinned()
    torch.npu.current_stream().synchronize()
    torch.testing.assert_close(result, torch.full_like(result, 1 / 768), rtol=1e-3, atol=0)


def test_moving_a_module_keeps_its_parameters():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5, bias=False))
    model[1].weight = weight = model[0].weight
    assert model.npu()[0].weight is model[1].weight is weight
    assert weight.is_npu
    assert model.cpu()[1].weight is weight


def test_resizing_keeps_the_contents():
    x = torch.arange(4.0, device="npu").resize_(100_000)
    assert x[:4].tolist() == [0, 1, 2, 3]
    x.untyped_storage().resize_(0)
    assert x.untyped_storage().nbytes() == 0


def test_deepcopy_keeps_views_of_one_storage_together():
    base = torch.arange(6.0, device="npu")
    duplicate, view = copy.deepcopy([base, base[2:]])
    view.zero_()
    assert (duplicate.tolist(), base[-1].item()) == ([0, 1, 0, 0, 0, 0], 5)


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    ("location", "lands_on"), [(None, "npu"), ("cpu", "cpu"), ("npu:0", "npu")]
)
def test_save_and_load(tmp_path, weights_only, location, lands_on):
    values = torch.randn(4, 3)
    weight = torch.nn.Parameter(values.npu())
    torch.save({"weight": weight, "row": weight.detach()[1]}, tmp_path / "state.pt")
    state = torch.load(tmp_path / "state.pt", location, weights_only=weights_only)
    assert state["weight"].device.type == lands_on and state["weight"].requires_grad
    assert state["row"].data_ptr() == state["weight"][1].data_ptr()
    assert torch.equal(state["weight"].cpu(), values)


def test_plain_pytorch_loads_a_checkpoint_of_device_tensors(tmp_path, run_python):
    torch.save(torch.arange(3, device="npu"), tmp_path / "state.pt")

    def script():
        assert not hasattr(torch, "npu")
        assert torch.load("state.pt", map_location="cpu").tolist() == [0, 1, 2]

    run_python(script, TORCH_NPU_RUNTIME="off")
