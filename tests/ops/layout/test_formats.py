"""FRACTAL_NZ and the other formats."""

import copy
import io
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import assert_matches
from torch_npu import Format, get_npu_format, npu_format_cast


@pytest.fixture(autouse=True)
def _private_formats(monkeypatch):
    monkeypatch.setattr(torch.npu.config, "allow_internal_format", True)


def fractal(tensor):
    return npu_format_cast(tensor.npu(), Format.FRACTAL_NZ)


def raw(tensor):
    """Return the elements in memory order, bypassing the storage that records the format."""
    size = tensor.untyped_storage().nbytes()
    storage = torch._C._construct_storage_from_data_pointer(tensor.data_ptr(), tensor.device, size)
    return tensor.new_empty(0).set_(storage).cpu()


@pytest.mark.parametrize(
    ("dtype", "width"), [(torch.float16, 16), (torch.float32, 16), (torch.int8, 32)]
)
def test_the_bytes_lie_in_padded_strips(dtype, width):
    values = torch.randint(1, 100, (2, 20, 35)).to(dtype)
    cast = fractal(values)
    strips = F.pad(values, (0, -35 % width, 0, 12)).unflatten(-1, (-1, width)).transpose(1, 2)
    assert get_npu_format(cast) == Format.FRACTAL_NZ and str(get_npu_format(cast)) == "FRACTAL_NZ"
    assert torch.equal(raw(cast), strips.flatten())
    assert torch.equal(raw(npu_format_cast(cast, Format.ND)), values.flatten())


def test_the_dtype_of_the_strips_may_be_given_by_position():
    values = torch.randint(100, (20, 35), dtype=torch.int8)
    cast = npu_format_cast(values.npu(), Format.FRACTAL_NZ, torch.int8)
    assert torch.equal(raw(cast), raw(fractal(values)))


@pytest.mark.parametrize(
    "read",
    [
        torch.clone,
        torch.exp,
        lambda t: t.T.sum(0),
        lambda t: t[3:, ::2],
        lambda t: t.view(-1)[77].item(),
        lambda t: t.view(torch.int16),
        lambda t: torch.cat([t, t]),
        copy.deepcopy,
        torch._lazy_clone,
        lambda t: t.T[:5] @ t[:, 1:],
    ],
)
def test_every_reader_sees_the_values(read):
    values = torch.randn(20, 35)
    assert_matches(read(fractal(values)), read(values))


def test_writes_keep_the_format_and_the_address():
    values = torch.randn(20, 35)
    cast = fractal(values)
    address, row = cast.data_ptr(), torch.randn(35)
    for target in (cast, values):
        target.mul_(2)[4].copy_(row)
        torch.aminmax(target[:, :9].clone(), dim=1, out=(target[:, 30], target[:, 31]))
    assert_matches(cast, values)
    assert (get_npu_format(cast), cast.data_ptr()) == (Format.FRACTAL_NZ, address)


def test_resizing_makes_it_plain_and_loses_nothing():
    values = torch.randn(3, 5)
    cast = fractal(values).resize_(100, 100)
    assert get_npu_format(cast) == Format.ND
    assert_matches(cast.view(-1)[:15], values.view(-1))


def test_a_checkpoint_holds_plain_values():
    values, file = torch.randn(20, 35), io.BytesIO()
    torch.save(fractal(values), file)
    file.seek(0)
    assert torch.equal(torch.load(file, map_location="cpu"), values)


@pytest.mark.parametrize("bias", [False, True])
def test_a_layer_with_a_fractal_weight_trains(bias):
    layer, x = torch.nn.Linear(35, 20, bias), torch.randn(3, 35)
    on_device = copy.deepcopy(layer).npu()
    on_device.weight.data = npu_format_cast(on_device.weight.data, 29)
    for model, batch in ((layer, x), (on_device, x.npu())):
        model(batch).square().sum().backward()
        torch.optim.AdamW(model.parameters(), lr=0.1).step()
    assert get_npu_format(on_device.weight) == Format.FRACTAL_NZ
    assert_matches(on_device(x.npu()), layer(x))


@pytest.mark.emulator
def test_matmuls_read_a_fractal_weight_without_converting_it(run_python):
    def script():
        import torch_npu

        torch.npu.config.allow_internal_format = True
        x, weight, bias = (torch.randn(shape).half() for shape in ((3, 35), (20, 35), (20,)))
        cast = torch_npu.npu_format_cast(weight.npu(), 29)
        for b in (None, bias):
            got = torch.nn.functional.linear(x.npu(), cast, b if b is None else b.npu())
            torch.testing.assert_close(
                got.cpu(), torch.nn.functional.linear(x, weight, b), atol=0.02, rtol=0
            )
        calls = Path("calls.jsonl").read_text()
        assert '"aclnnMatmulWeightNz"' in calls and '"aclnnAddmmWeightNz"' in calls

    run_python(script, NPU_EMU_TRACE="calls.jsonl")


def test_casts_in_place_and_gradients():
    x = torch.randn(4, 4, device="npu", requires_grad=True)
    (npu_format_cast(x, 29) * 3).sum().backward()
    assert_matches(x.grad, torch.full((4, 4), 3.0))
    target, source = torch.zeros(4, 4, device="npu"), torch.randn(4, 4)
    assert torch_npu.npu_format_cast_(target, 29) is target
    torch_npu.npu_format_cast_(target, source.npu())
    assert get_npu_format(npu_format_cast(x, target)) == get_npu_format(target) == 29
    assert_matches(target, source)


def test_other_private_formats_become_the_base_format_with_one_warning(run_python):
    def script():
        from torch_npu import get_npu_format, npu_format_cast

        x = torch.ones(2, 3, 4, 5, device="npu")
        torch.npu.config.allow_internal_format = False
        assert [get_npu_format(npu_format_cast(x, f)) for f in (3, 4, 2, 29, 29)] == [0, 0, 2, 0, 0]

    done = run_python(script)
    assert (
        done.stderr.count("in place of format") == done.stderr.count("allow_internal_format") == 1
    )


def test_bad_casts():
    with pytest.raises(ValueError, match="no format 99"):
        npu_format_cast(torch.ones(2, device="npu"), 99)
    with pytest.raises(RuntimeError, match="Only an NPU tensor"):
        get_npu_format(torch.ones(2))
    with pytest.raises(BufferError, match="FRACTAL_NZ"):
        torch.from_dlpack(fractal(torch.ones(2, 2)))
