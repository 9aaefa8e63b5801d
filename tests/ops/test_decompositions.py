"""Decompositions that span operator families, on input that OpInfo's samples do not reach."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import EDGES, assert_matches, assert_relatively_close, check_against_cpu


def test_float64_keeps_full_precision():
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


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize(
    "function", [lambda t: torch.geqrf(t)[0].triu(), lambda t: t.std(1), lambda t: t.std()]
)
def test_squares_do_not_leave_the_range_of_float32(function, scale):
    matrix = torch.randn(5, 4, dtype=torch.double) * scale
    assert_relatively_close(function(matrix.float().npu()), function(matrix).float(), 1e-4)


def test_complex_formulas_do_not_overflow_or_underflow_in_intermediates():
    factors = torch.tensor([1e-30, 1e30, 1e30, 1e-30], dtype=torch.complex64)
    assert_relatively_close(factors.npu().cumprod(0), factors.cumprod(0), 1e-6)
    tiny = torch.tensor([1e-30 + 1e-30j])
    assert_relatively_close(tiny.npu().log1p(), tiny, 1e-6)
