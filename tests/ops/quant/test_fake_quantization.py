"""Fake quantization, against the CPU."""

import pytest
import torch

from tests.support import check_against_cpu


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_fake_quantization_with_float_zero_points(dtype):
    x, scale, zero = torch.randn(5, 3).to(dtype), torch.rand(3) / 4 + 0.1, torch.rand(3)
    check_against_cpu(torch.fake_quantize_per_channel_affine, x, scale, zero, 1, -8, 7)


def test_fake_quantization_of_a_scalar():
    check_against_cpu(torch.fake_quantize_per_tensor_affine, torch.tensor(0.33), 0.1, 1, -8, 7)
