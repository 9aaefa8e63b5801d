"""Semantics that all operators share: layouts, out=, empty shapes, promotion, host scalars."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import assert_matches, check_against_cpu, keep_busy

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize(
    "op",
    [
        torch.exp,
        torch.neg,
        torch.abs,
        lambda x, out: torch.add(x, x, out=out),
        lambda x, out: torch.cumsum(x, 1, out=out),
        lambda x, out: torch.softmax(x, 1, out=out),
        lambda x, out: torch.mm(x, x.T @ x, out=out),
        lambda x, out: torch.cat([x[:1], x[1:]], out=out),
    ],
)
def test_out_is_written_through_its_strides_and_nowhere_else(op):
    def run(x, base):
        window = base[1::2, 2:5].T
        assert op(x, out=window) is window
        assert window.stride() == (1, 14)
        return base

    check_against_cpu(run, torch.randn(3, 4), torch.full((8, 7), 5.0))


def test_an_empty_out_is_resized_and_a_wrong_dtype_is_refused():
    x = torch.randn(3, 4)
    assert_matches(torch.sum(x.npu(), 0, out=torch.empty(0, device="npu")), x.sum(0))
    with pytest.raises(RuntimeError, match="can't be cast to the desired output type"):
        torch.add(x.npu(), 1, out=torch.empty(3, 4, dtype=torch.int32, device="npu"))


def test_overlapping_results_are_refused():
    x = torch.arange(6.0, device="npu")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(6).add_(x)
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].copy_(x[:-1])


@pytest.mark.parametrize(
    "layer",
    [
        lambda: torch.nn.Conv2d(4, 6, 3, groups=2),
        lambda: torch.nn.BatchNorm2d(4),
        lambda: torch.nn.GroupNorm(2, 4),
        lambda: torch.nn.MaxPool2d(3, 2, 1),
        lambda: torch.nn.AvgPool2d(2),
    ],
)
def test_channels_last_is_read_and_kept(layer):
    module = layer()

    def run(x):
        out = module.to(x.device)(x.permute(0, 3, 1, 2))
        assert out.is_contiguous(memory_format=torch.channels_last)
        return out

    check_against_cpu(run, torch.randn(2, 7, 5, 4, requires_grad=True))


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.sum(1),
        lambda x: x.mean(1),
        lambda x: x.prod(1),
        lambda x: x.all(1),
        lambda x: x.any(),
        lambda x: x.norm(dim=1),
        lambda x: x @ x.T,
        lambda x: F.linear(x, x, x.new_ones(3)),
        lambda x: x.cumsum(1),
        lambda x: x.softmax(1),
        lambda x: torch.cat([x, x.new_ones(3, 2)], 1),
        lambda x: x.nonzero(),
    ],
)
def test_an_empty_operand_still_gives_a_defined_result(op):
    torch.full((3, 3), torch.nan, device="npu")  # dirties the block that the result will get
    check_against_cpu(op, torch.empty(3, 0))


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("op", [torch.argmax, torch.argmin, torch.sum, torch.amax, torch.all])
def test_full_reductions_have_the_right_rank(op, keepdim, shape):
    dim = () if op is torch.amax else None
    check_against_cpu(op, torch.randn(shape), dim=dim, keepdim=keepdim)


@pytest.mark.parametrize("op", [torch.add, torch.sub, torch.mul, torch.div])
@pytest.mark.parametrize("shape", [(), (0, 3), (1, 7, 1), (2048,), (2049,), (2, 1, 3, 3)])
def test_arithmetic_on_operands_of_equal_shape_and_layout_is_exact(op, shape):
    a, b = torch.randn(shape), torch.randn(shape)
    a.view(-1)[:1], b.view(-1)[1:2] = torch.inf, 0
    if len(shape) == 4:
        a, b = (x.to(memory_format=torch.channels_last) for x in (a, b))
    got, want = op(a.npu(), b.npu()), op(a, b)
    assert got.stride() == want.stride()
    assert torch.equal(got.cpu(), want)
    in_place = a.npu()
    assert torch.equal(op(in_place, b.npu(), out=in_place).cpu(), want)


@pytest.mark.parametrize("op", [torch.add, torch.sub])
def test_alpha_suits_the_dtype(op):
    a = torch.randn(3)
    check_against_cpu(op, a, a + 1, alpha=3)
    for alpha, cause in ((True, "Boolean alpha"), (1j, "complex number")):
        with pytest.raises(RuntimeError, match=cause):
            op(a.npu(), a.npu(), alpha=alpha)


@pytest.mark.parametrize("first", [torch.bool, *INTEGERS, *FLOATS])
@pytest.mark.parametrize(
    "second", [torch.bool, torch.uint8, torch.int32, torch.float16, torch.float32]
)
def test_promotion_follows_pytorch(first, second):
    a, b = torch.tensor([0, 1, 3, 100]).to(first), torch.tensor([1, 1, 2, 7]).to(second)
    for op in (
        torch.add,
        torch.mul,
        torch.div,
        torch.maximum,
        torch.lt,
        lambda x, y: torch.where(x > 1, x, y),
    ):
        check_against_cpu(op, a, b)
        check_against_cpu(op, a, b[2])


@pytest.mark.parametrize("bounds", [(5,), (1, 8, 3), (4, -2, -1.5), (0, 1, 0.1), (3, 3)])
def test_arange(bounds):
    assert_matches(torch.arange(*bounds, device="npu"), torch.arange(*bounds))


def test_clamp_bounds_promote_too():
    check_against_cpu(torch.clamp, torch.tensor([-3, 0, 9]), -0.5, 2.5)
    check_against_cpu(
        torch.clamp, torch.tensor([1.0, 2.0]).half(), torch.tensor([1.0001, 7e4]), tolerance=0
    )


@pytest.mark.parametrize(
    "op",
    [
        torch.add,
        torch.sub,
        torch.mul,
        torch.div,
        torch.pow,
        torch.remainder,
        torch.ge,
        lambda a, b: torch.where(a > 2, a, b),
    ],
)
def test_a_host_scalar_is_read_at_the_call(op):
    x, scalars = torch.rand(5) + 1, torch.tensor([9.0, 2.5, 1.5])
    on_device = x.npu()
    want = op(x, scalars[1]), op(scalars[2], x)
    keep_busy()
    got = op(on_device, scalars[1]), op(scalars[2], on_device)
    scalars.fill_(-7)
    assert_matches(got, want)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32])
def test_a_refused_dtype_is_widened_on_the_device(dtype):
    x = torch.tensor([[1, 7, 3], [120, 2, 5]], dtype=dtype)
    check_against_cpu(lambda t: (-t, t.max(1), t.masked_fill(t > 4, 9), t % 4), x)


def test_a_value_that_the_dtype_cannot_hold_is_refused_at_once():
    with pytest.raises(RuntimeError, match="without overflow"):
        torch.empty(4, dtype=torch.int8, device="npu").fill_(300)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [1, 3, 20, 100])
@pytest.mark.parametrize("depth", [0, 5, 333, 4096])
def test_16_bit_matmuls_accumulate_in_float32(dtype, rows, depth):
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in [(rows, depth), (40, 4096), (40,)])
    exact = F.linear(x.double(), weight.double()[:, :depth], bias.double())
    got = F.linear(x.npu(), weight.npu()[:, :depth], bias.npu()).cpu().double()
    assert ((got - exact).abs() <= exact.abs() * torch.finfo(dtype).eps + 1e-3).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1, 1, 32), (3, 5, 7, 7), (2, 3, 5, 21, 21), (4, 3, 2, 2)])
@pytest.mark.parametrize("affine", [False, True])
def test_batch_norm_follows_float64(dtype, shape, affine):
    def step(x, *parameters):
        running = [x.new_full(shape[1:2], value) for value in (0.5, 2.0)]
        return F.batch_norm(x, *running, *parameters, training=True, momentum=0.3), *running

    x = torch.randn(shape) * 3 + 20
    inputs = [t.to(dtype) for t in (x, *torch.randn(2 * affine, shape[1]))]
    grad = torch.randn(shape).to(dtype)

    def results(*target):
        leaves = [t.to(*target).requires_grad_() for t in inputs]
        out, *running = step(*leaves)
        return out, *running, *torch.autograd.grad(out, leaves, grad.to(*target))

    limit = max(torch.finfo(dtype).eps, 1e-4)
    for got, want in zip(results("npu"), results(torch.float64), strict=True):
        torch.testing.assert_close(got.cpu().double(), want, rtol=limit, atol=limit)


def test_batch_norm_keeps_a_bad_value_in_its_channel():
    x = torch.randn(2, 4, 8, 8)
    x[0, 0, 3, 3], x[1, 1, 0, 0], x[:, 2] = torch.nan, torch.inf, 7.1

    def step(x):
        running = x.new_zeros(4), x.new_ones(4)
        return F.batch_norm(x, *running, training=True), *running

    check_against_cpu(step, x, tolerance=1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_convolutions_accumulate_in_float32(dtype):
    ones = torch.ones(1, 512, 3, 3, dtype=dtype, device="npu")
    assert F.conv2d(ones, ones).item() == 4608


@pytest.mark.parametrize(
    "call",
    [
        lambda d, h: d + h,
        lambda d, h: h @ d,
        lambda d, h: torch.cat([d, h]),
        lambda d, h: F.layer_norm(d, (2,), h[0]),
        lambda d, h: torch.linalg.householder_product(d, h[0]),
        lambda d, h: torch._foreach_add([d], [h]),
    ],
)
def test_mixed_devices_are_refused_with_the_remedy(call):
    with pytest.raises(RuntimeError, match=r"same device.*(npu:0 and cpu|cpu and npu:0).*\.to\("):
        call(torch.ones(2, 2, device="npu"), torch.ones(2, 2))


def test_linear_has_every_kind_of_derivative():
    def derivatives(x, weight, bias):
        first = torch.autograd.grad(
            F.linear(x, weight, bias).pow(3).sum(), (x, weight, bias), create_graph=True
        )
        forward = torch.func.jvp(F.linear, (x, weight), (x, weight))
        batched = torch.autograd.functional.jacobian(
            lambda t: F.linear(t, weight), x, vectorize=True
        )
        return first, forward, batched

    check_against_cpu(
        derivatives,
        *(torch.randn(shape, requires_grad=True) for shape in [(2, 3, 4), (5, 4), (5,)]),
        tolerance=1e-3,
    )


def test_a_lazy_clone_is_copied_before_it_is_written():
    original = torch.ones(3, device="npu")
    torch._lazy_clone(original).add_(1)
    assert original.tolist() == [1, 1, 1]
