"""Pooling and convolution against the CPU, where CANN refuses a call or loses precision."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import assert_relatively_close, check_against_cpu


@pytest.mark.parametrize("padding", [0, 1])
def test_a_float16_average_whose_sum_overflows(padding):
    x = torch.full((1, 2, 6, 6), 30000, dtype=torch.float16)
    check_against_cpu(F.avg_pool2d, x, 3, padding=padding, count_include_pad=False)


def test_the_gradient_of_a_padded_window_as_large_as_the_plane():
    x = torch.randn(1, 2, 10, 10, requires_grad=True)
    check_against_cpu(F.avg_pool2d, x, 10, padding=2)


@pytest.mark.parametrize(
    ("pool", "shape", "size"),
    [
        (F.avg_pool2d, (1, 1, 300, 300), 300),
        (torch.ops.aten._adaptive_avg_pool2d, (1, 1, 600, 600), (1, 1)),
    ],
)
def test_the_float16_gradient_of_a_large_window(pool, shape, size):
    x = torch.ones(shape, dtype=torch.float16, device="npu", requires_grad=True)
    y = pool(x, size)
    y.backward(torch.full_like(y, 4096))
    assert_relatively_close(x.grad.float(), torch.full(shape, 4096 / x.numel()), 1e-3)


def test_unpooling_into_channels_last_and_into_a_smaller_plane():
    x = torch.randn(1, 2, 4, 4, 4).contiguous(memory_format=torch.channels_last_3d)
    check_against_cpu(F.max_unpool3d, *F.max_pool3d(x, 2, return_indices=True), 2)
    values, indices = torch.ones(1, 1, 3, 3), torch.arange(9).view(1, 1, 3, 3) % 3
    check_against_cpu(torch.ops.aten.max_unpool2d, values, indices, (2, 2))


@pytest.mark.parametrize(
    ("convolve", "input_shape", "weight_shape", "options"),
    [
        (F.conv1d, (2, 1, 192), (3, 1, 64), {"stride": 64}),
        (F.conv_transpose1d, (1, 2, 3), (2, 3, 3), {"dilation": 200}),
        (F.conv_transpose3d, (1, 2, 4, 4, 4), (2, 3, 1, 1, 1), {"padding": 1}),
        (F.conv3d, (1, 2, 1, 1, 130), (3, 2, 1, 1, 2), {"stride": 64}),
    ],
)
def test_convolutions_at_canns_limits(convolve, input_shape, weight_shape, options):
    x, weight, bias = (torch.randn(s, requires_grad=True) for s in (input_shape, weight_shape, 3))
    check_against_cpu(convolve, x, weight, bias, **options)
