"""DTensor's strategies for matmul in one process, and the launch of ranks/dtensor.py."""

import itertools

import pytest
import torch
from torch.distributed.tensor import DTensor

from tests.distributed.test_distributed import launch
from torch_npu.distributed._dtensor.matmul import matmul_backward_placements, matmul_placements

LEFT = [(5,), (1, 5), (4, 5), (1, 4, 5), (3, 4, 5), (2, 1, 4, 5), (2, 3, 4, 5)]
RIGHT = [(5,), (5, 1), (5, 6), (1, 5, 6), (3, 5, 6), (2, 1, 5, 6), (2, 2, 3, 5, 6)]
SHAPES = list(itertools.product(LEFT, RIGHT))


def split(tensor, placement):
    if placement.is_shard():
        return tensor.tensor_split(2, placement.dim)
    part = torch.randn_like(tensor)
    return (part, tensor - part) if placement.is_partial() else (tensor, tensor)


def joined(parts, placement):
    if placement.is_shard():
        return torch.cat(parts, placement.dim)
    return sum(parts) if placement.is_partial() else parts[1]


def gradients(grad, left, right):
    return torch.func.vjp(torch.matmul, left, right)[1](grad)


def draw(shapes, dtype):
    torch.manual_seed(0)
    left, right = (torch.randn(shape, dtype=dtype) for shape in shapes)
    return torch.randn_like(left @ right), left, right


def test_every_matmul_strategy_gives_the_unsharded_result():
    for shapes in SHAPES:
        grad, left, right = draw(shapes, torch.float64)
        strategies = matmul_placements(*shapes)
        for output, *inputs in strategies:
            parts = list(map(torch.matmul, *map(split, (left, right), inputs)))
            torch.testing.assert_close(joined(parts, output), left @ right)
        sharded = {output.dim for output, *_ in strategies if output.is_shard()}
        assert sharded >= {dim for dim, size in enumerate(grad.shape) if size > 1}
        for strategy in matmul_backward_placements(*shapes):
            ranks = map(gradients, *map(split, (grad, left, right), strategy[2:]))
            got = tuple(map(joined, zip(*ranks, strict=True), strategy[:2]))
            torch.testing.assert_close(got, gradients(grad, left, right))


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_matmul_backward_agrees_with_autograd(dtype):
    for shapes in [*SHAPES, ((2, 0, 5), (5, 3)), ((2, 0), (3, 0, 4))]:
        tensors = draw(shapes, dtype)
        want = gradients(*tensors)
        got = torch.ops.aten.matmul_backward(*(t.npu() for t in tensors), [True, True])
        torch.testing.assert_close(got, want, check_device=False, atol=1e-4, rtol=1e-4)
        meta = torch.ops.aten.matmul_backward(*(t.to("meta") for t in tensors), [False, True])
        assert meta[0] is None
        assert meta[1].shape == want[1].shape


def test_matmul_backward_names_a_gradient_of_the_wrong_shape():
    x = torch.ones(3, 3, device="npu")
    with pytest.raises(RuntimeError, match=r"grad has the shape \[2, 3, 3\]"):
        torch.ops.aten.matmul_backward(x.expand(2, 3, 3), x, x, [True, True])


def test_libraries_find_the_matmul_strategies_without_a_process_group():
    strategies = DTensor._op_dispatcher.sharding_propagator.op_strategy_funcs
    assert {torch.ops.aten.matmul.default, torch.ops.aten.matmul_backward.default} <= set(
        strategies
    )


def test_dtensor_on_two_ranks():
    launch(2, "dtensor")
