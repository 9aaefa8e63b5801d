"""What differs between chips: precision, overflow and dtypes."""

from pathlib import Path

import pytest
import torch

SATURATING = [{"NPU_EMU_CHIP": "Ascend310P3"}, {"INF_NAN_MODE_FORCE_DISABLE": 1}]


@pytest.mark.emulator
@pytest.mark.parametrize("settings", SATURATING, ids=["310P", "forced"])
def test_saturation_sets_the_flag(run_python, settings):
    def script():
        from torch_npu.npu import utils

        x = torch.tensor([12.0, -1.0], dtype=torch.float16).npu()
        assert not utils.is_support_inf_nan() and (x + 1).tolist() == [13, 0]
        assert not torch.npu.get_npu_overflow_flag()
        assert x.exp()[0].item() == 65504 and x.sqrt()[1].item() == 0
        assert torch.npu.get_npu_overflow_flag()
        assert utils.npu_check_overflow(x) and not utils.npu_check_overflow(x)

        weight = torch.ones(2, device="npu", requires_grad=True)
        optimizer, scaler = (
            torch.optim.SGD([weight], lr=1),
            torch.npu.amp.GradScaler(init_scale=2.0**13),
        )
        for expected in ([1, 1], [-11, 2]):  # 12 * 2 ** 13 overflows, and half of it does not
            optimizer.zero_grad()
            scaler.scale((weight.half() * x).sum().float()).backward()
            scaler.step(optimizer)
            scaler.update()
            assert weight.tolist() == expected

    run_python(script, **settings)


@pytest.mark.emulator
def test_saturation_must_be_forced(run_python):
    script = "torch.ones(1, device='npu')"
    assert "FORCE_DISABLE=1" in run_python(script, status=1, INF_NAN_MODE_ENABLE=0).stderr
    run_python(script, INF_NAN_MODE_ENABLE=0, NPU_EMU_CHIP="Ascend950DT")


def test_overflow_with_inf_and_nan():
    if not torch.npu.utils.is_support_inf_nan():
        pytest.skip("this chip saturates")
    check, big = torch.npu.utils.npu_check_overflow, torch.full((2,), 6e4, device="npu").half()
    assert [check(big), check(big * 2), check(1.0), check(float("nan"))] == [
        False,
        True,
        False,
        True,
    ]
    with pytest.raises(RuntimeError, match="npu_check_overflow"):
        torch.npu.get_npu_overflow_flag()


@pytest.mark.emulator
def test_cube_precision_follows_the_settings_but_does_not_affect_fft(run_python):
    def script():
        x = torch.full((1, 1), 1 + 2**-11 + 2**-20, device="npu")

        def bits_kept():
            return {x.item(): 23, 1 + 2**-11: 11, 1 + 2**-10: 10}[(x @ x.new_ones(1, 1)).item()]

        assert bits_kept() == 23 and torch.npu.matmul.cube_math_type is None
        torch.npu.set_option({"ALLOW_MATMUL_HF32": "enable"})
        assert bits_kept() == 11 and torch.npu.matmul.allow_hf32
        torch.npu.matmul.cube_math_type = torch.npu.CubeMathType.USE_FP16
        assert bits_kept() == 10
        with torch.autocast("npu"):
            assert torch.fft.fft(x).item() == x.item()
        torch.npu.matmul.cube_math_type = torch.npu.CubeMathType.KEEP_DTYPE
        assert bits_kept() == 23
        with pytest.raises(TypeError, match="CubeMathType"):
            torch.npu.matmul.cube_math_type = 2
        with pytest.raises(NotImplementedError, match="ACL_PRECISION_MODE"):
            torch.npu.set_option({"ACL_PRECISION_MODE": "allow_fp32_to_fp16"})

    run_python(script, NPU_EMU_HF32=1)


@pytest.mark.emulator
def test_the_310p_multiplies_in_float16_by_default(run_python):
    def script():
        x = torch.full((1, 1), 1 + 2**-20, device="npu")
        assert (x @ x.new_ones(1, 1)).item() == 1
        torch.npu.matmul.cube_math_type = torch.npu.CubeMathType.KEEP_DTYPE
        assert (x @ x.new_ones(1, 1)).item() == x.item()

    run_python(script, NPU_EMU_CHIP="Ascend310P3")


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("chip", "native"), [("Ascend910B3", False), ("Ascend910_9392", False), ("Ascend950DT", True)]
)
def test_an_aclnn_entry_is_used_only_on_the_chips_that_support_it(run_python, chip, native):
    def script():
        x, index = torch.randn(6), torch.tensor([0, 0, 2, 2, 2, 5])
        got = x.npu().scatter_reduce(0, index.npu(), x.npu().flip(0), "amax")
        assert torch.equal(got.cpu(), x.scatter_reduce(0, index, x.flip(0), "amax"))
        assert ('"aclnnScatterReduce"' in Path("calls.jsonl").read_text()) == native

    run_python(script, NPU_EMU_CHIP=chip, NPU_EMU_CANN="9.2.0", NPU_EMU_TRACE="calls.jsonl")


def test_the_compatible_implementation_has_pytorchs_graph(run_python):
    def script():
        layer, x = torch.nn.Linear(2, 2), torch.ones(2, 2, requires_grad=True)
        stock = layer(x).grad_fn.name()
        assert torch.npu.are_compatible_impl_enabled()
        assert layer.npu()(x.npu()).grad_fn.name() == stock
        torch.npu.use_compatible_impl(False)
        assert layer(x.npu()).grad_fn.name() != stock

    run_python(script, TORCH_NPU_USE_COMPATIBLE_IMPL=1)


@pytest.mark.emulator
def test_the_950_converts_fp8_on_the_device(run_python):
    def script():
        x = torch.randn(5, 7)
        narrow = x.npu().to(torch.float8_e4m3fn)
        assert narrow.t().half().cpu().equal(x.to(torch.float8_e4m3fn).t().half())

    run_python(script, NPU_EMU_CHIP="Ascend950DT")
