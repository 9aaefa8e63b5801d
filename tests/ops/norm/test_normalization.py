"""Normalization where CANN refuses a call, loses precision or leaves an output unwritten."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from tests.support import assert_matches, check_against_cpu


@pytest.mark.parametrize("shape", [(64, 3), (4, 3, 8, 8)])
def test_batch_norm_of_values_far_from_zero(shape):
    x = torch.randn(shape) + 3000

    def train(x):
        mean, variance = x.new_zeros(3), x.new_ones(3)
        return F.batch_norm(x, mean, variance, training=True), mean, variance

    assert_matches(train(x.npu()), [t.float() for t in train(x.double())], tolerance=1e-4)


def test_group_norm_with_float32_weights_and_a_float16_input():
    x = torch.randn(2, 4, 5, dtype=torch.float16, requires_grad=True)
    weight, bias = (torch.randn(4, requires_grad=True) for _ in range(2))
    check_against_cpu(F.group_norm, x, 2, weight, bias, tolerance=1e-2)


def test_the_gradient_of_group_norm_with_more_channels_than_cann_takes():
    check_against_cpu(F.group_norm, torch.randn(1, 8001, 2, requires_grad=True), 1)


def test_gathered_statistics_update_a_running_variance_that_has_no_mean():
    x = torch.randn(8, 3)
    variance = torch.ones(3, device="npu")
    mean, invstd = torch.batch_norm_stats(x.npu(), 1e-5)
    torch.batch_norm_gather_stats(x.npu(), mean[None], invstd[None], None, variance, 1.0, 1e-5, 8)
    assert_matches(variance, x.var(0))


def test_dynamic_quantization_gives_a_second_result_only_for_two_smooth_scales():
    x, gamma = torch.randn(2, 64, device="npu").half(), torch.ones(64, device="npu").half()
    first, second, *_ = torch_npu.npu_add_rms_norm_dynamic_quant(x, x, gamma)
    assert (first.shape, second.shape) == ((2, 64), ())
