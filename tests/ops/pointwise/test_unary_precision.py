"""Unary operators and activations give the CPU's results where CANN's entries would not."""

import math

import pytest
import torch
import torch.nn.functional as F

from tests.support import EDGES, check_against_cpu, on_npu

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
aten = torch.ops.aten


def check(function, *args, rtol=0.0):
    """Compare with the CPU with no absolute tolerance, so a small result cannot pass as zero."""
    got, want = function(*on_npu(args)), function(*args)
    torch.testing.assert_close(got, want, rtol=rtol, atol=0, equal_nan=True, check_device=False)


def gradient(function):
    def run(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]

    return run


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_sign_of_a_negative_zero_is_seen(dtype):
    x = EDGES[:-1].to(dtype)
    check(lambda x: [x.signbit(), torch.ones_like(x).copysign(x), x.view(2, 4).t().signbit()], x)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_sinc_of_16_bit_floats_is_accurate(dtype):
    x = torch.tensor([0, 0.99, 7.1, 100.5, 30000], dtype=dtype)
    want = x.double().sinc()
    torch.testing.assert_close(x.npu().sinc().cpu().double(), want, rtol=1e-2, atol=1e-6)


def test_float64_is_rounded_exactly():
    values = [math.nextafter(1.5, 0), 1.5, 2.5, -0.25, math.nextafter(-0.5, -1), math.inf]
    x = torch.tensor(values, dtype=torch.double)
    check(lambda x: [x.round(), x.round().signbit(), x.round(decimals=2)], x)
    check(lambda x: (x * 10).round(decimals=-1), x)


@pytest.mark.parametrize("function", [F.leaky_relu, F.selu, F.celu, F.softplus])
def test_float64_activations_keep_their_precision(function):
    x = torch.linspace(-9, 25, 41, dtype=torch.double)
    check(function, x, rtol=1e-14)
    check(gradient(function), x, rtol=1e-11)


def test_elu_with_an_infinite_alpha():
    check(lambda x: F.elu(x, math.inf), torch.tensor([-1.0, 0, 1]))


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("limit", [0.1, 0.3, -0.3, 1e-7, 0])
def test_values_next_to_a_threshold(dtype, limit):
    x = torch.tensor([limit, limit / 2, -limit, 1], dtype=dtype)
    for function in (lambda x: F.threshold(x, limit, 5), lambda x: F.hardshrink(x, limit)):
        check(function, x)
        check(gradient(function), x)


def test_a_negative_limit_of_hardshrink_passes_every_gradient():
    check(gradient(lambda x: F.hardshrink(x, -1)), torch.zeros(3))


def test_thresholds_of_large_integers_are_exact():
    x = torch.arange(2**30, 2**30 + 5, dtype=torch.int32)
    check(lambda x: [F.threshold(x, 2**30 + 1, 7), aten.threshold_backward(x, x, 2**30 + 1)], x)


def test_the_bounds_of_hardtanh():
    check(lambda x: aten.hardtanh(x, 2, 1), torch.arange(4.0))
    with pytest.raises(RuntimeError, match="overflow"):
        F.hardtanh(torch.ones(2, dtype=torch.int8, device="npu"), 0, 300)


@pytest.mark.parametrize("function", [F.relu, F.hardswish])
def test_an_infinite_gradient_stops_where_the_activation_is_flat(function):
    check(gradient(lambda x: function(x).sqrt()), torch.tensor([-5.0, 4]))


def test_the_gradient_of_glu_in_bfloat16_does_not_cancel():
    x = torch.tensor([[3.0, 7], [1, 5]], dtype=torch.bfloat16)
    got = gradient(F.glu)(x.npu()).cpu().double()
    torch.testing.assert_close(got, gradient(F.glu)(x.double()), rtol=1e-2, atol=0)


@pytest.mark.parametrize("function", [torch.logit, torch.angle, gradient(torch.logit)])
def test_entries_that_need_a_contiguous_output(function):
    check_against_cpu(function, torch.rand(3, 5).t())


@pytest.mark.parametrize(
    "function",
    [
        aten.silu_backward,
        aten.hardsigmoid_backward,
        aten.hardswish_backward,
        lambda grad, x: aten.hardtanh_backward(grad, x, -1, 1),
        lambda grad, x: aten.softplus_backward(grad, x, 1, 20),
        lambda grad, x: aten.elu_backward(grad, 1, 1, 1, False, x),
    ],
)
def test_gradients_whose_entry_does_not_broadcast(function):
    check_against_cpu(function, torch.randn(5), torch.randn(3, 5))


@pytest.mark.emulator
def test_the_flaws_of_the_950s_kernels_are_avoided(run_python):
    def script():
        import torch.nn.functional as F

        def check(function, *values, dtype=torch.float32):
            x = torch.tensor(values, dtype=dtype)
            torch.testing.assert_close(
                function(x.npu()).cpu(), function(x), rtol=1e-5, atol=0, equal_nan=True
            )

        check(torch.tan, 1, 1e7, -3e20)
        check(F.softplus, -30, -10, 0, 30)
        check(F.softshrink, torch.nan, torch.inf, 0.25, -2)
        check(lambda x: F.hardshrink(x, 0.3), 0.3, 1, dtype=torch.half)
        check(torch.func.grad(lambda x: x.relu().sqrt().sum()), -1, 0, 4)

    run_python(script, NPU_EMU_CHIP="Ascend950DT")


@pytest.mark.emulator
def test_operators_that_the_310p_lacks_stay_on_the_device(run_python):
    def script():
        x = torch.linspace(-4, 4, 6)
        for function in (
            torch.nan_to_num,
            torch.angle,
            lambda x: x.logit(0.1),
            lambda x: torch.ops.aten.logit_backward(x, x / 5, 0.1),
            lambda x: torch.ops.aten.hardswish_backward(x, x),
        ):
            torch.testing.assert_close(function(x.npu()).cpu(), function(x))

    run_python(script, NPU_EMU_CHIP="Ascend310P3")


@pytest.mark.emulator
def test_a_later_cann_clamps_the_halves_in_dequant_swiglu_quant(run_python):
    def script():
        import torch_npu

        x = (torch.randn(4, 64) * 3).bfloat16()
        y, scale = torch_npu.npu_dequant_swiglu_quant(
            x.npu(), activate_left=True, quant_mode=1, swiglu_mode=2, clamp_limit=2
        )
        gate, linear = x.float().clamp(max=2).chunk(2, -1)
        want = gate * (gate * 1.702).sigmoid() * (linear.clamp(min=-2) + 1)
        torch.testing.assert_close((y * scale[:, None]).cpu(), want, rtol=0, atol=0.03)

    run_python(script, NPU_EMU_CANN="9.2.0")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
@pytest.mark.parametrize("dim", [0, 1])
def test_softmax_of_16_bit_floats_rounds_once(function, dim, dtype):
    x = torch.randn(128, 128, generator=torch.Generator().manual_seed(0)).to(dtype)
    differs = function(x.npu(), dim).cpu() != function(x.double(), dim).to(dtype)
    assert differs.float().mean() < 0.01


def test_the_gradient_of_log_softmax_sums_a_vocabulary_accurately():
    grad = torch.full((2, 32000), 0.1 / 32000)
    grad[:, 0] = 0.9
    y = torch.full_like(grad, -5.0)
    got = aten._log_softmax_backward_data(grad.npu(), y.npu(), 1, torch.float32)
    want = grad.double() - y.double().exp() * grad.double().sum(1, keepdim=True)
    torch.testing.assert_close(got.cpu().double(), want, rtol=2e-6, atol=0)
