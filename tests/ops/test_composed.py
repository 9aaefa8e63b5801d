"""Composed operators, at the sizes and in the ranges that OpInfo's samples do not reach."""

import numpy as np
import pytest
import scipy.special
import torch
import torch.nn.functional as F

from tests.support import assert_matches, check_against_cpu

POSITIVE = torch.logspace(-6, 2.5, 400, dtype=torch.float64)
BOTH_SIGNS = torch.cat([-POSITIVE[POSITIVE < 25], POSITIVE])
EDGES = torch.tensor([0.0, -0.0, 1, -1, -2, 2, torch.inf, -torch.inf, torch.nan])

FUNCTIONS = {
    "gammaln": (scipy.special.gammaln, BOTH_SIGNS),
    "digamma": (scipy.special.digamma, BOTH_SIGNS),
    "erfcx": (scipy.special.erfcx, BOTH_SIGNS),
    "ndtri": (scipy.special.ndtri, torch.logspace(-300, -0.001, 400, dtype=torch.float64)),
    "i0e": (scipy.special.i0e, BOTH_SIGNS),
    "i1": (scipy.special.i1, BOTH_SIGNS),
    "bessel_j0": (scipy.special.j0, BOTH_SIGNS),
    "bessel_j1": (scipy.special.j1, BOTH_SIGNS),
    "bessel_y0": (scipy.special.y0, POSITIVE),
    "bessel_y1": (scipy.special.y1, POSITIVE),
    "modified_bessel_k0": (scipy.special.k0, POSITIVE),
    "scaled_modified_bessel_k1": (scipy.special.k1e, POSITIVE),
    "airy_ai": (lambda x: scipy.special.airy(x)[0], BOTH_SIGNS),
    "expm1": (np.expm1, BOTH_SIGNS),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_functions_are_scipys_and_have_pytorchs_edges(name):
    reference, points = FUNCTIONS[name]
    function = getattr(torch.special, name)
    np.testing.assert_allclose(
        function(points.npu()).cpu(), reference(points.numpy()), rtol=1e-10, atol=1e-13
    )
    assert_matches(function(EDGES.npu()), function(EDGES))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_special_functions_of_two_arguments(name):
    first, second = POSITIVE[150::10, None] + (name == "zeta"), POSITIVE[250::6]
    function = getattr(torch.special, name)
    got = function(first.npu(), second.npu()).cpu()
    np.testing.assert_allclose(
        got, getattr(scipy.special, name)(first.numpy(), second.numpy()), rtol=1e-9, atol=1e-13
    )


@pytest.mark.parametrize(
    "name", ["hypot", "nextafter", "copysign", "fmax", "fmin", "logaddexp", "xlogy"]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_binary_edges(name, dtype):
    edges = torch.cat([EDGES, torch.tensor([1e-44, 2e38])]).to(dtype)
    got, want = (getattr(torch, name)(e[:, None], e).cpu() for e in (edges.npu(), edges))
    torch.testing.assert_close(
        got, want, equal_nan=True, atol=0, rtol=0 if name == "nextafter" else 1e-6
    )


def test_float64_keeps_every_digit():
    x = torch.cat(
        [
            EDGES.double(),
            1 + torch.randn(20, dtype=torch.float64) * 1e-12,
            torch.tensor([1e-310, 1e300], dtype=torch.float64),
        ]
    )
    for function in (
        lambda t: t.sort(stable=True),
        torch.frexp,
        torch.trunc,
        lambda t: t[9:].median(0),
        torch.nan_to_num,
    ):
        assert_matches(function(x.npu()), function(x), tolerance=0)
    matrix = 1 + torch.randn(2, 9, 9, dtype=torch.float64) * 1e-9
    for function in (
        lambda t: t @ t,
        torch.tanh,
        F.gelu,
        lambda t: F.conv2d(t, t[None, :, :3, :3]),
        lambda t: F.avg_pool2d(t, 2),
    ):
        assert_matches(function(matrix.npu()), function(matrix), tolerance=1e-14)


@pytest.mark.parametrize("length", [256, 257, 400, 1009, 2 * 263, 2**17])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.float32, 2e-6), (torch.float64, 1e-14)])
def test_long_transforms_are_numpys(length, dtype, limit):
    signal = torch.randn(1, min(length, 2**17 if dtype == torch.float32 else 2**11), dtype=dtype)
    want = torch.from_numpy(np.fft.rfft(signal.double().numpy()))
    got = torch.fft.rfft(signal.npu())
    assert (got.cpu() - want).norm() < limit * want.norm()
    assert (torch.fft.irfft(got, signal.size(1)).cpu() - signal).norm() < limit * signal.norm()


def test_factorizations_of_larger_matrices():
    a, b = torch.randn(2, 60, 60, dtype=torch.float64), torch.randn(2, 60, 3, dtype=torch.float64)
    check_against_cpu(torch.linalg.solve, a, b, tolerance=1e-8)
    check_against_cpu(torch.linalg.cholesky, a @ a.mT + torch.eye(60))
    symmetric = (a + a.mT).float()
    values, vectors = torch.linalg.eigh(symmetric.npu())
    assert_matches(values, torch.linalg.eigvalsh(symmetric))
    assert_matches(vectors * values[:, None] @ vectors.mT, symmetric)


@pytest.mark.parametrize(
    "function", [torch.linalg.inv, torch.linalg.cholesky, lambda a: torch.linalg.solve(a, a)]
)
def test_a_singular_matrix_is_a_linalg_error(function):
    with pytest.raises(torch.linalg.LinAlgError, match="Batch element 1"):
        function(torch.stack([torch.eye(3), torch.ones(3, 3)]).npu())


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.exp() * t[0] + 1,
        lambda t: t.clone().mul_(t[0]).masked_fill(t > 0, 2),
        lambda t: t.sum((1, 3)),
        lambda t: t.amax((0, 9), keepdim=True),
        lambda t: (t.mean(), t.max(), (t > 0).all(), t.argmax(), t.norm()),
        lambda t: t.max(4),
        lambda t: t.softmax(2).cumsum(-1),
        lambda t: t.sort(1),
        lambda t: torch.cat([t, t[:, :1]], 1).flip(0, 5),
        lambda t: t.gather(1, t.argsort(1)).index_select(2, t.new_tensor([1, 1]).long()),
        lambda t: (t.tril(), (t > 0).nonzero(), t[t > 0], t @ t),
        lambda t: (t[:, [-1, 0], [1, 1]], t[[1], :, [0, 1]]),
        lambda t: torch.rand_like(t) < 1,
    ],
)
def test_more_than_eight_dimensions(function):
    check_against_cpu(function, torch.randn(2, 3, 2, 1, 2, 2, 1, 2, 2, 2, requires_grad=True))


@pytest.mark.parametrize(
    "function",
    [
        torch.mm,
        torch.add,
        lambda a, b: torch.vdot(a[0], b[0]),
        torch.linalg.solve,
        lambda a, b: a.imag @ b.real,
        lambda a, b: a[[2, 0]].tril(),
    ],
)
def test_conjugate_views(function):
    a, b = torch.randn(2, 3, 3, dtype=torch.complex64)
    check_against_cpu(lambda x, y: function(x.conj(), y.mH), a, b, tolerance=1e-4)


@pytest.mark.emulator
@pytest.mark.parametrize("bad", [4, -5, 2**40])
@pytest.mark.parametrize(
    "write",
    [
        lambda t, i: t.put_(i, t[:2] + 1),
        lambda t, i: t.take(i),
        lambda t, i: t.scatter_reduce_(0, i, t[:2] + 1, "amax"),
        lambda t, i: t.index_reduce_(0, i, t[:2] + 1, "mean"),
        lambda t, i: F.max_unpool1d(t[None, :2], i[None], 2),
        lambda t, i: torch.ops.aten.adaptive_max_pool2d_backward(
            t[None, None, :2], t[None, None], i[None, None]
        ),
        lambda t, i: F.embedding_bag(i[None], t[:, None], mode="max"),
        lambda t, i: F.multi_margin_loss(t.expand(2, 4), i),
        lambda t, i: F.nll_loss(t.double().expand(2, 4), i),
    ],
)
def test_an_index_out_of_range_is_an_error_and_writes_nothing_else(write, bad):
    memory = torch.zeros(24, device="npu")
    with pytest.raises((RuntimeError, IndexError), match="out of"):
        write(memory[10:14], torch.tensor([1, bad], device="npu"))
        torch.npu.synchronize()
    assert not memory[:10].any() and not memory[14:].any()


@pytest.mark.parametrize("scale", [0.6, 1.7])
@pytest.mark.parametrize(
    ("mode", "axes"),
    [("nearest", 3), ("nearest-exact", 2), ("linear", 1), ("bilinear", 2), ("bicubic", 2)],
)
def test_float64_interpolation_has_the_cpus_gradient(mode, axes, scale):
    x = torch.randn(2, 2, *(7, 4, 5)[:axes], dtype=torch.float64, requires_grad=True)
    check_against_cpu(F.interpolate, x, scale_factor=scale, mode=mode, tolerance=1e-6)


@pytest.mark.parametrize("ramp", [torch.linspace, torch.logspace])
def test_a_ramp_fills_an_out_of_any_shape(ramp):
    check_against_cpu(lambda t: (ramp(0, 3, 4, out=t[:, 1:]), t), torch.zeros(2, 3))


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(3, device="npu").isnan().all()
        assert torch.zeros(1, dtype=torch.int8, device="npu").resize_(2).tolist() == [0, 127]
        index = torch.randint(3, (1000,))
        check_against_cpu(lambda t, i: t[:3].index_add(0, i, t), torch.randn(1000), index)
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_steps_of_sync_batch_norm_make_a_batch_norm():
    x, weight, bias, grad = (
        torch.randn(6, 3, 4),
        torch.randn(3),
        torch.randn(3),
        torch.randn(6, 3, 4),
    )
    leaves, running = (
        [t.requires_grad_() for t in (x, weight, bias)],
        [torch.zeros(3), torch.ones(3)],
    )
    on_device = [t.npu() for t in running]
    want = F.batch_norm(x, *running, weight, bias, training=True)
    x, weight, bias = (t.detach().npu() for t in leaves)
    means, invstds = map(
        torch.stack, zip(*(torch.batch_norm_stats(part, 1e-5) for part in x.split(4)), strict=True)
    )
    counts = x.new_tensor([16, 8])
    stats = torch.batch_norm_gather_stats_with_counts(
        x, means, invstds, *on_device, 0.1, 1e-5, counts
    )
    assert_matches(
        [torch.batch_norm_elemt(x, weight, bias, *stats, 1e-5), on_device], [want, running]
    )
    *sums, for_weight, for_bias = torch.batch_norm_backward_reduce(
        grad.npu(), x, *stats, weight, True, True, True
    )
    for_input = torch.batch_norm_backward_elemt(grad.npu(), x, *stats, weight, *sums, counts.int())
    assert_matches([for_input, for_weight, for_bias], torch.autograd.grad(want, leaves, grad))


def test_transformer_layers_evaluate_with_a_padding_mask():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = torch.nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 5, 8)
    padded = torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.enable_grad():  # which keeps the CPU off its inference path
        want = model(x, src_key_padding_mask=padded)
    with torch.no_grad():
        assert_matches(model.npu()(x.npu(), src_key_padding_mask=padded.npu()), want)


@pytest.mark.parametrize("axis", [None, 1])
def test_fake_quantization(axis):
    x, scale, zero = (
        torch.randn(5, 3, requires_grad=True),
        torch.rand(3) / 4 + 0.1,
        torch.tensor([0, 1, 2]).int(),
    )
    if axis is None:
        check_against_cpu(torch.fake_quantize_per_tensor_affine, x, 0.1, 1, -8, 7)
        check_against_cpu(torch.fake_quantize_per_tensor_affine, x, scale[0], zero[1], -8, 7)
    else:
        check_against_cpu(torch.fake_quantize_per_channel_affine, x, scale, zero, axis, -8, 7)
